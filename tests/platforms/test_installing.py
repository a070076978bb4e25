"""`mfspark demo`, installed as users would, and run outside the checkout."""

import re
import sys
import sysconfig

import pytest

from tests.support import ROOT, UNVERIFIED, extended, run

pytestmark = pytest.mark.platform
PIP, URL = (sys.executable, "-m", "pip"), f"git+{ROOT.as_uri()}"


def install(source, venv):
    """The package's files, and their contents."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*PIP, "--python", venv, "install", "--quiet", "--no-compile", "--no-deps", source)
    (site,) = venv.glob("lib/*/site-packages")
    # Borrows the dependencies. The checkout stays out of reach, since no .pth file there is read.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    files = [*site.glob("mfspark/**/*"), *site.glob("mfspark-*/entry_points.txt")]
    return {file.relative_to(site): file.read_bytes() for file in files if file.is_file()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(*PIP, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, URL)
    (wheel,) = folder.glob("mfspark-*.whl")
    return folder, install(wheel, folder / "wheel"), install(URL, folder / "git")


def test_the_wheel_and_a_git_url_install_the_same_files(installed):
    _, from_wheel, from_git = installed
    assert from_wheel == from_git != {}


@pytest.mark.parametrize("source", ["wheel", extended("git")])
def test_the_demo_runs(installed, tmp_path, source):
    folder = installed[0] / source / "bin"
    own = {"PYSPARK_PYTHON": str(folder / "python"), "PYTHONPATH": ""}
    done = run(folder / "mfspark", "demo", cwd=tmp_path, JAVA_TOOL_OPTIONS=UNVERIFIED, **own)
    played, recommended = (
        set(re.findall(r"(\w+)-\d{3}\b", part))
        for part in done.stdout.split("The Delta")[0].split("not heard these recommendations")
    )
    assert set() < recommended <= played
    assert done.stdout.endswith(f"{tmp_path / 'demo/report.html'}\n")
    assert "listener-" in (tmp_path / "demo/report.html").read_text()
    assert (tmp_path / "demo/model/user_factors/_delta_log").is_dir()
