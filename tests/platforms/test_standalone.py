"""A real standalone cluster on loopback: a master, two workers, and a driver, each a process."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.platforms.tools import free_port, wait_for
from tests.support import QUICK_JVM, SPARK_ENVIRONMENT, Side, fit_table, planted, run, spark_submit

pytestmark = pytest.mark.platform


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The master's address and the workers' process ids."""
    port, processes, tmp_path = free_port(), [], tmp_path_factory.mktemp("cluster")
    url, options = (
        f"spark://127.0.0.1:{port}",
        "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    )
    environment = (
        os.environ | SPARK_ENVIRONMENT | {"SPARK_DAEMON_JAVA_OPTS": options, "PYTHONPATH": ""}
    )

    def start(role, *arguments):
        launcher = Path(environment["SPARK_HOME"], "bin/spark-class")
        command = [launcher, f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
        with open(tmp_path / f"{role}{len(processes)}.log", "w") as log:
            command += ["--webui-port", "0", *map(str, arguments)]
            processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))

    try:
        start("master.Master", "--port", port)
        wait_for(port)
        for number in range(2):
            start(
                "worker.Worker",
                "--cores",
                1,
                "--memory",
                "1g",
                "--work-dir",
                tmp_path / f"work{number}",
                url,
            )
        yield url, [process.pid for process in processes[1:]]
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def submit(url, *arguments, **options):
    small = "cores=1", "memory=1g", f"extraJavaOptions={QUICK_JVM}"
    settings = [f"spark.executor.{setting}" for setting in small] + [
        "spark.driver.host=127.0.0.1",
        "spark.scheduler.minRegisteredResourcesRatio=1",
        "spark.sql.shuffle.partitions=2",
        f"spark.pyspark.driver.python={sys.executable}",
    ]
    flags = [word for setting in settings for word in ("--conf", setting)]
    flags += "--master", url, "--total-executor-cores", 2, "--driver-java-options", QUICK_JVM
    return spark_submit(*flags, *arguments, **options)


@pytest.fixture
def train(tmp_path):
    pq.write_table(planted(), tmp_path / "in.parquet")
    job = "jobs/train.py", "--input", tmp_path / "in.parquet", "--model", tmp_path / "model"
    job += "--conf", "conf/ratings.toml", "--format", "parquet"
    return *job, "--engine", "cluster", "--blocks", 2, "--iterations", 2


@pytest.mark.extended
def test_an_executor_without_the_package_says_so(cluster, tmp_path, train):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    bare = "--conf", f"spark.pyspark.python={tmp_path}/bare/bin/python"
    done = submit(cluster[0], *bare, *train, check=False)
    assert done.returncode
    assert "mfspark: error: An executor's Python has no" in done.stdout + done.stderr


def test_jobs_run_on_executors_that_have_only_the_packed_environment(cluster, tmp_path, train):
    url, job = cluster[0], ["--model", tmp_path / "model"]
    run("make", "package")
    profile = "--properties-file", "conf/spark-standalone.conf"
    submit(url, *profile, *train)
    submit(
        url,
        *profile,
        "jobs/recommend.py",
        *job,
        "-k",
        2,
        "--output",
        tmp_path / "top",
        "--format",
        "delta",
    )
    assert pq.read_table(DeltaTable(tmp_path / "top").file_uris()).num_rows == 240


@pytest.mark.extended
def test_training_survives_the_death_of_an_executor(cluster, tmp_path):
    (url, workers), table = cluster, planted(noise=0.5)
    pq.write_table(table, tmp_path / "ratings.parquet")
    done = submit(url, Path(__file__).with_name("killing_job.py"), tmp_path, workers[0])
    assert "killed an executor" in done.stdout
    assert "Lost executor" in done.stderr + done.stdout
    assert done.stdout.count("iteration 1/") == 1  # it went on, and did not start again

    expected = fit_table(table, rank=4, iterations=4)
    Side.of(pq.read_table(tmp_path / "users")).assert_close(expected.users, 1e-3)
    Side.of(pq.read_table(tmp_path / "items")).assert_close(expected.items, 1e-3)
