import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from mfspark.cli.session import embedded_session
    from tests.support import QUICK_JVM

    settings = {
        "spark.master": "local[2,2]",  # a failed task is tried once more
        "spark.driver.memory": "3g",
        "spark.buffer.pageSize": "1m",  # each task clears one
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.local.dir": str(tmp_path_factory.mktemp("local")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Xss16m",  # MLlib's lineage is deep
    }
    session = embedded_session(settings=settings)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("MFSPARK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MFSPARK_DATA does not name the folder of public data sets")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def table():
    from tests.support import random_ratings

    return random_ratings(users=40, items=30, count=500)


@pytest.fixture(scope="session")
def ratings(spark, table):
    from tests.support import frame_of

    return frame_of(spark, table).cache()


@pytest.fixture(scope="session")
def explicit_model(ratings):
    from mfspark import ALS

    return ALS(rank=4, iterations=3, reg=0.05).fit(ratings)


@pytest.fixture(scope="session")
def implicit_model(ratings):
    from mfspark import ALS

    return ALS(rank=4, iterations=3, implicit=True).fit(ratings)
