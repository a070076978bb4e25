"""The DAG in real Airflow, which has an environment of its own, with a real spark-submit."""

import contextlib
import json
import os
import shlex
import sqlite3
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from mfspark.cli.arguments import parse
from mfspark.data.synthetic import play_counts
from tests.platforms.tools import environment
from tests.support import QUICK_JVM, ROOT, SPARK_ENVIRONMENT, run

pytestmark = pytest.mark.platform
PACKAGES = (
    "apache-airflow>=3.1,<4",
    "apache-airflow-providers-apache-spark",
    "apache-airflow-providers-databricks",
)
SETTINGS = """
runner = "spark-submit"
schedule = "@daily"
retries = {1}
retry_minutes = 0
input = "{0}/events/{{{{ ds }}}}"
model = "{0}/model"
output = "{0}/top"
train = {{ implicit = true, rank = 8, format = "parquet" }}
recommend = {{ k = 2 }}
spark-submit = {{ conn_id = "spark_default", properties_file = "spark.conf" }}
"""
# Logs each call. If told to, it fails one publishing task after that has done its work.
SUBMIT = """#!/bin/sh
echo "$@" >> {0}/calls
case "$*" in *train.py*) option=ArchiveClassesAtExit;; *) option=Nothing;; esac
[ -e {0}/classes.jsa ] && option=SharedArchiveFile  # later JVMs then start a quarter sooner
[ $option = Nothing ] || export JAVA_TOOL_OPTIONS=-XX:$option={0}/classes.jsa
{1} "$@" || exit
case "$*" in *publish.py*) if [ -e {0}/trap ]; then rm {0}/trap; exit 1; fi;; esac
"""
DESCRIBE = """
import json, runpy, sys
dag = runpy.run_path("jobs/nightly_dag.py")["dag"]
assert not {"pyspark", "numba", "mfspark"} & set(sys.modules)
print(json.dumps({t.task_id: getattr(t, "application_args", None) or t.json for t in dag.tasks}))
"""


@pytest.fixture(scope="module")
def folder():
    return environment("airflow", *PACKAGES)


def in_airflow(home, **more):
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs/nightly_dag.py"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONPATH": "",
    } | more


@pytest.mark.parametrize("runner", ["spark-submit", "databricks"])
def test_one_setting_picks_the_operator_and_parsing_imports_no_spark(folder, tmp_path, runner):
    text = (ROOT / "conf/nightly.toml").read_text()
    (tmp_path / "own.toml").write_text(
        text.replace('runner = "spark-submit"', f'runner = "{runner}"')
    )
    done = run(
        folder / "python",
        "-c",
        DESCRIBE,
        **in_airflow(tmp_path, MFSPARK_NIGHTLY=str(tmp_path / "own.toml")),
    )
    tasks = json.loads(done.stdout.splitlines()[-1])
    assert [*tasks] == ["validate", "train", "evaluate", "publish", "recommend", "prune"]
    for name, task in tasks.items():
        words = (
            task["tasks"][0]["python_wheel_task"]["parameters"]
            if runner == "databricks"
            else [name, *task]
        )
        assert parse(words)[0] == name


def test_two_good_nights_a_retry_and_a_refusal(folder, tmp_path):
    plays = play_counts(300, 200)
    held = plays.take(list(range(0, len(plays), 9)))
    events = plays.take([row for row in range(len(plays)) if row % 9])
    for day, share in ("01", 0.9), ("02", 1.0), ("03", 0.4):
        pq.write_to_dataset(events[: int(share * len(events))], tmp_path / f"events/2026-03-{day}")
    pq.write_to_dataset(held, tmp_path / "held_out")
    (tmp_path / "spark.conf").write_text(
        "spark.driver.host 127.0.0.1\nspark.ui.enabled false\nspark.log.level ERROR\n"
        f"spark.sql.shuffle.partitions 1\nspark.driver.extraJavaOptions {QUICK_JVM}\n"
    )
    submit, real = (
        tmp_path / "spark-submit",
        Path(SPARK_ENVIRONMENT["SPARK_HOME"], "bin/spark-submit"),
    )
    submit.write_text(SUBMIT.format(*map(shlex.quote, map(str, (tmp_path, real)))))
    submit.chmod(0o755)
    variables = SPARK_ENVIRONMENT | in_airflow(
        tmp_path / "home",
        MFSPARK_NIGHTLY=str(tmp_path / "own.toml"),
        AIRFLOW_CONN_SPARK_DEFAULT='{"conn_type": "spark", "host": "local[1]"}',
        PATH=f"{tmp_path}:{folder}:{os.environ['PATH']}",
    )

    def night(day):
        """Whether it succeeded, what it ran, and the version whose lists are served."""
        (tmp_path / "calls").write_text("")
        judged = f'held_out = "{tmp_path}/held_out"' * (day == "02")
        (tmp_path / "own.toml").write_text(SETTINGS.format(tmp_path, int(day == "02")) + judged)
        done = run(
            folder / "airflow",
            "dags",
            "test",
            "mfspark_nightly",
            f"2026-03-{day}",
            check=False,
            **variables,
        )
        (tmp_path / f"{day}.log").write_text(done.stdout + done.stderr)
        calls = [
            Path(word).stem
            for word in (tmp_path / "calls").read_text().split()
            if word.endswith(".py")
        ]
        (served,) = pq.read_table(tmp_path / "top")["model_version"].unique().to_pylist()
        return done.returncode == 0, " ".join(calls), served, done.stdout + done.stderr

    def published():
        log = pq.read_table(tmp_path / "model/versions").sort_by("sequence").to_pylist()
        return [entry["version"] for entry in log if entry["event"] == "published"]

    run(folder / "airflow", "db", "migrate", **variables)
    assert night("01")[:3] == (
        True,
        "validate train publish recommend prune",
        *published(),
    )
    (tmp_path / "trap").touch()
    *outcome, log = night("02")
    _, second = published()
    assert outcome == [True, "validate train evaluate publish publish recommend prune", second]
    assert "starting from the stored vectors" in log
    *outcome, log = night("03")
    assert outcome == [False, "validate train publish", second]
    assert "ratings fell by 60%" in log
    assert published()[1:] == [second]
    with contextlib.closing(sqlite3.connect(tmp_path / "home/airflow.db")) as database:
        assert database.execute("SELECT count(*) FROM asset_event").fetchone() == (2,)
