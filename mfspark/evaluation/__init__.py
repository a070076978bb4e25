"""Holding data out, judging a model on it, and searching for settings. See docs/evaluation.md."""

from mfspark.evaluation.metrics import evaluate
from mfspark.evaluation.splits import folds, split
from mfspark.evaluation.tuning import Tuned, tune

__all__ = ["Tuned", "evaluate", "folds", "split", "tune"]
