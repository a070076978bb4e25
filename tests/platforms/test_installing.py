"""`mfspark demo`, installed as users would, and run outside the checkout."""

import re
import sys
import sysconfig

import pytest

from tests.platforms.tools import install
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
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    folder, (site,) = tmp_path / "venv/bin", tmp_path.glob("venv/lib/*/site-packages")
    # Borrows the dependencies. The checkout stays out of reach, since no .pth file there is read.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for number, source in enumerate([wheel, f"git+{ROOT.as_uri()}"]):
        install(folder, "--ignore-installed", "--no-deps", source)
        (work := tmp_path / str(number)).mkdir()
        done = run(
            folder / "mfspark",
            "demo",
            cwd=work,
            PYSPARK_PYTHON=str(folder / "python"),
            PYTHONPATH="",
        )
        played, recommended = (
            set(re.findall(r"(\w+)-\d{3}\b", part))
            for part in done.stdout.split("The Delta")[0].split("not heard these recommendations")
        )
        assert set() < recommended <= played
        assert done.stdout.endswith(f"{work / 'demo/report.html'}\n")
        assert "listener-" in (work / "demo/report.html").read_text()
        assert (work / "demo/model/user_factors/_delta_log").is_dir()
