"""MLlib's ALS on mfspark's core: change the import, and nothing else. See docs/mllib.md."""

from mfspark.ml.exchange import export_model, import_model
from mfspark.ml.recommendation import ALS, ALSModel

__all__ = ["ALS", "ALSModel", "export_model", "import_model"]
