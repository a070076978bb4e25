"""Real processes that are killed, run out of disk or collide, while a reader loops."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

import mfspark
from tests.store.nights import RANKS, STEPS, Reader, publish
from tests.support import ROOT, run, statuses

pytestmark = pytest.mark.extended
JOB = sys.executable, "-m", "tests.store.publishing_job"


@pytest.fixture
def folder(tmp_path, ratings):
    for rank, night in RANKS.items():
        mfspark.ALS(rank=rank, iterations=1, reg=0.1).fit(ratings).save(tmp_path / night, "parquet")
    return tmp_path


@contextlib.contextmanager
def job(*arguments):
    """Ends with SIGKILL, for the Python process and its JVM alike."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*JOB, *arguments], cwd=ROOT, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_a_kill_at_each_step_leaves_one_whole_version_and_a_rerun_completes(spark, folder):
    places = {}
    for format, steps in STEPS.items():
        publish(spark, folder, folder / format / "yesterday", format, "old")
        for step in steps:
            places[shutil.copytree(folder / format / "yesterday", folder / format / step)] = format
    with Reader(spark, folder, places) as reader, job("stall", folder) as process:
        assert process.stdout.readline() == "stalled\n"
    assert list(folder.glob("parquet/in user_factors/model/user_factors/*/_temporary"))
    for place, format in places.items():
        model = "old" if place.name in STEPS[format][:3] else "new"
        lists = "new" if (format, place.name) == ("parquet", "in lists") else "old"
        assert reader.nights(place) == f"{model}/{lists}", place
        publish(spark, folder, place, format)
        assert reader.nights(place) == "new/new"
        assert [*statuses(spark, place / "model").values()] == ["kept", "current"]


def test_a_full_disk_leaves_one_whole_version_and_a_rerun_completes(folder):
    (folder / "disk").mkdir()
    private = "unshare", "--map-root-user", "--mount", "sh", "-c"
    mount = 'mount -t tmpfs -o size=4m tmpfs "$0"'
    if not shutil.which("unshare") or run(*private, mount, folder / "disk", check=False).returncode:
        pytest.skip("this system lets no test mount a small disk")
    done = run(*private, f'{mount} && exec "$@"', folder / "disk", *JOB, "fill", folder)
    for line, format in zip(done.stdout.splitlines(), STEPS, strict=True):
        name, failures, *outcome = line.split()
        assert (name, outcome) == (format, ["new/new", "kept", "current"])
        assert int(failures) > 1


def test_two_processes_publish_at_once(spark, folder):
    model = mfspark.load(spark, folder / "new")
    with job("race", folder) as process:
        for format in STEPS:
            assert process.stdout.readline() == "ready\n"
            print(file=process.stdin, flush=True)
            ranks = {model.save(folder / format, format): 3 for _ in range(2)}
            ranks |= dict.fromkeys(process.stdout.readline().split(), 2)
            assert sorted(statuses(spark, folder / format).values()) == ["current", *["kept"] * 3]
            for version, rank in ranks.items():
                found = mfspark.load(spark, folder / format, version)
                assert {len(row.factors) for row in found.item_factors.collect()} == {rank}
