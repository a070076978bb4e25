"""Where models and results are kept: Delta or Parquet, at a path or in a catalog."""
