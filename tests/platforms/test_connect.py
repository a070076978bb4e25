"""The bundle's job, the other commands and every notebook, against a real Spark Connect server."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.platforms.tools import free_port, wait_for
from tests.support import QUICK_JVM, ROOT, SPARK_ENVIRONMENT, run

pytestmark = pytest.mark.platform


@contextlib.contextmanager
def connect_server(folder, *settings):
    port, submit = free_port(), Path(SPARK_ENVIRONMENT["SPARK_HOME"], "bin/spark-submit")
    settings += (
        f"spark.connect.grpc.binding.port={port}",
        "spark.connect.grpc.binding.address=127.0.0.1",
    )
    command = [submit, "--properties-file", ROOT / "conf/spark-local.conf"]
    command += [word for setting in settings for word in ("--conf", setting)]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | SPARK_ENVIRONMENT, stdout=log, stderr=log
        )
    try:
        wait_for(port)
        yield f"sc://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    quick = f"spark.driver.extraJavaOptions={QUICK_JVM}", "spark.sql.shuffle.partitions=2"
    quick += ("spark.buffer.pageSize=1m",)
    with connect_server(tmp_path_factory.mktemp("server"), *quick) as address:
        yield address


@pytest.mark.parametrize("limits", ["plain", "serverless"])
def test_the_pipeline_and_the_notebooks(server, tmp_path, limits):
    job = sys.executable, "-m", "tests.platforms.connect_job", tmp_path, limits
    assert run(*job, SPARK_REMOTE=server).stdout.endswith("all ran\n")
