"""Compilation, in processes of their own."""

import platform
import shutil
import sys
from pathlib import Path

import pytest

import mfspark
from tests.support import run

HASH = (
    "import numpy as np; from mfspark.kernels.hashing import hash_integers;"
    "print(hash_integers(np.zeros(1, np.int64))[0])"
)
SPLITMIX_OF_ZERO = str(0xE220A8397B1DCDAF)  # the generator's published first output


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options).stdout


def test_importing_the_package_loads_neither_spark_nor_numba():
    code = "import sys, mfspark, mfspark.cli; print({'pyspark', 'numba'} & set(sys.modules))"
    assert python("-c", code).strip() == "set()"


def test_a_second_process_compiles_nothing(tmp_path):
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second = python("-c", HASH, **options), python("-c", HASH, **options)
    assert "data saved" in first
    assert "data saved" not in second
    assert second.split()[-1] == SPLITMIX_OF_ZERO


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(mfspark.__file__).parent, tmp_path / "mfspark", ignore=ignored)
    blocked = tmp_path / "mfspark/kernels/__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    printed = python("-c", HASH, cwd=tmp_path, NUMBA_DEBUG_CACHE="1", **homes)
    assert printed.strip() == SPLITMIX_OF_ZERO


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 extension")
def test_kernels_are_right_when_compiled_for_avx2():
    tests = "tests/kernels/test_topk.py", "tests/training/test_half_step.py"
    printed = python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests),
        *("-k", "full_sort or (any_rank and 70)"),
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma",
    )
    assert "14 passed" in printed
