"""The core tests again, on the oldest versions that are supported."""

import os

import pytest

from tests.platforms.tools import environment
from tests.support import run

pytestmark = pytest.mark.platform
OLDEST = (
    "pyspark==3.5.*",
    "delta-spark==3.3.*",
    "numpy==1.23.5",
    "pyarrow==14.*",
    "pandas==1.5.*",
    "numba==0.60.*",
)
TOOLS = "chispa", "clevercsv", "filelock", "psutil", "pytest", "threadpoolctl", "tqdm"
CORE = [
    "tests/blocks/test_ids.py",
    "tests/engines/test_wire.py",
    "tests/kernels/test_topk.py",
    "tests/training/test_half_step.py",
    "tests/test_contract.py",
    "tests/scoring/test_predict.py",
    "tests/store/test_results.py::test_results_replace_only_their_own_kind",
    "tests/ml/test_recommendation.py::test_text_and_long_ids_and_no_ratings",
]
# Of the contract's models, the temporal one uses the most of Spark.
OTHER_MODELS = "static", "views", "sgd", "plain"
SLOW = "(any_rank and 512)", "share_a_location", "later_and_missing", "contributions_add_up"


def test_the_core_tests_pass():
    java = os.environ.get("JAVA_17_HOME")
    assert java, "Spark 3.5 needs Java 17: install it, and set JAVA_17_HOME."
    python = environment("oldest", *OLDEST, *TOOLS, python="python3.11") / "python"
    skipped = *SLOW, *(f"(test_contract and {model})" for model in OTHER_MODELS)
    chosen = "-m", "not extended", "-k", f"not ({' or '.join(skipped)})"
    own = {"PYTHONPATH": ".", "PYSPARK_PYTHON": str(python)}  # the shared session sets another
    done = run(python, "-m", "pytest", "-q", "--tb=short", *chosen, *CORE, JAVA_HOME=java, **own)
    assert " passed" in done.stdout.splitlines()[-1]
