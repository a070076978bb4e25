"""`mfspark demo`, installed as users would, and run outside the checkout."""

import sys

import pytest

from tests.platforms.tools import environment, install
from tests.support import ROOT, run

pytestmark = pytest.mark.platform


def test_the_demo_runs_from_the_wheel_and_from_a_git_url(tmp_path):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "-q",
        "--no-deps",
        "-w",
        tmp_path,
        f"git+{ROOT.as_uri()}",
    )
    (wheel,) = tmp_path.glob("mfspark-*.whl")
    folder = environment("installed", f"{wheel}[spark]")
    for number, source in enumerate([wheel, f"git+{ROOT.as_uri()}"]):
        install(folder, "--force-reinstall", "--no-deps", source)
        (work := tmp_path / str(number)).mkdir()
        done = run(
            folder / "mfspark",
            "demo",
            cwd=work,
            PYSPARK_PYTHON=str(folder / "python"),
            PYTHONPATH="",
        )
        assert "has not heard these recommendations" in done.stdout
        assert (work / "demo/model/user_factors/_delta_log").is_dir()
