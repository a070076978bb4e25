import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from tests.support import SPARK_ENVIRONMENT, Side, fit_table, planted, run


def test_the_whole_job_runs_on_spark_connect(tmp_path):
    table = planted(noise=0.5)
    pyarrow.csv.write_csv(table, tmp_path / "ratings.csv")
    job, quick = Path(__file__).with_name("connect_job.py"), "-XX:TieredStopAtLevel=1"
    done = run(sys.executable, job, tmp_path, JAVA_TOOL_OPTIONS=quick, **SPARK_ENVIRONMENT)
    assert done.stdout.split()[-2:] == ["3", "4000"]

    texts = pa.schema({"user": pa.string(), "item": pa.string(), "value": pa.float64()})
    expected = fit_table(table.cast(texts), rank=4, iterations=2)
    for engine in ("memory", "cluster"):
        Side.of(pq.read_table(tmp_path / engine / "user_factors")).assert_close(expected.users)
