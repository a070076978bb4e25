"""The core tests again, on the oldest versions that are supported."""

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
TOOLS = "chispa", "clevercsv", "psutil", "pytest", "threadpoolctl", "tqdm"
CORE = [
    "tests/blocks",
    "tests/engines",
    "tests/kernels/test_topk.py",
    "tests/training/test_half_step.py",
    "tests/test_contract.py",
    "tests/data/test_reading.py",
    "tests/scoring/test_predict.py",
    "tests/evaluation/test_metrics.py",
    "tests/store/test_results.py",
    "tests/ml",
]


def test_the_core_tests_pass():
    python = environment("oldest", *OLDEST, *TOOLS, "pytrec-eval-terrier") / "python"
    done = run(
        python,
        "-m",
        "pytest",
        "-q",
        "--durations=12",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        *CORE,
        PYTHONPATH=".",
    )
    print(done.stdout)
    assert " passed" in done.stdout.splitlines()[-1]
