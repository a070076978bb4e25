"""A real standalone cluster on loopback: a master, two workers, and a driver, each a process."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support import SPARK_ENVIRONMENT, Side, fit_table, planted, spark_submit


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(port):
    for _ in range(300):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError("the master did not start")


@pytest.fixture
def cluster(tmp_path):
    """The master's address and the workers' process ids."""
    port, processes = free_port(), []
    url, options = (
        f"spark://127.0.0.1:{port}",
        "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    )
    environment = os.environ | SPARK_ENVIRONMENT | {"SPARK_DAEMON_JAVA_OPTS": options}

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
            start("worker.Worker", "--cores", 1, "--work-dir", tmp_path / f"work{number}", url)
        yield url, [process.pid for process in processes[1:]]
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def test_training_survives_the_death_of_an_executor(cluster, tmp_path):
    (url, workers), table = cluster, planted(noise=0.5)
    pq.write_table(table, tmp_path / "ratings.parquet")
    done = spark_submit(
        *("--master", url, "--conf", "spark.driver.host=127.0.0.1"),
        *("--conf", "spark.scheduler.minRegisteredResourcesRatio=1", "--total-executor-cores", 2),
        *("--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"),
        *("--driver-java-options", "-XX:TieredStopAtLevel=1"),
        *(Path(__file__).with_name("killing_job.py"), tmp_path, workers[0]),
    )
    assert "killed an executor" in done.stdout
    assert "Lost executor" in done.stderr + done.stdout
    assert done.stdout.count("iteration 1/") == 1  # it went on, and did not start again

    expected = fit_table(table, rank=4, iterations=4)
    Side.of(pq.read_table(tmp_path / "users")).assert_close(expected.users, 1e-3)
    Side.of(pq.read_table(tmp_path / "items")).assert_close(expected.items, 1e-3)
