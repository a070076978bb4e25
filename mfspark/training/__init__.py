"""The objectives and the alternating loop. Engines run it; it knows nothing of Spark."""
