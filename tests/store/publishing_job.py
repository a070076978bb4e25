"""A process that publishes: `stall` at each step until killed, `fill` a disk, or `race` another."""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path

from pyspark.sql import functions as F

import mfspark
from mfspark.cli.session import SHORT_JOB, embedded_session
from mfspark.store import results
from mfspark.store.layouts import AtPath
from tests.store.nights import STEPS, Reader, publish


def stall(spark, folder):
    """Each location stops at its own step: while a task writes that table, or just after it."""
    write, reached = AtPath._write, threading.Semaphore(0)

    def stalled(rows):
        sleep = F.expr("java_method('java.lang.Thread', 'sleep', IF(_last, 3600000L, 0L))")
        marked = rows.withColumn("_last", F.lit(False)).unionByName(
            rows.withColumn("_last", F.lit(True))
        )
        return marked.coalesce(1).where(sleep.isNotNull()).drop("_last")

    def stalling_write(layout, table, format, version, rows):
        step = Path(layout.location).parent.name
        if step == f"in {table}":
            reached.release()
            rows = stalled(rows)
        write(layout, table, format, version, rows)
        if step == f"after {table}":
            reached.release()
            threading.Event().wait()

    def stalling_replace(rows, location, format):
        if Path(location).parent.name == "in lists":
            reached.release()
            rows = stalled(rows)
        replace(rows, location, format)

    replace, results._replace, AtPath._write = results._replace, stalling_replace, stalling_write
    places = [(folder / format / step, format) for format in STEPS for step in STEPS[format]]
    for place, format in places:
        threading.Thread(target=publish, args=(spark, folder, place, format), daemon=True).start()
        reached.acquire()
    time.sleep(3)
    print("stalled", flush=True)
    threading.Event().wait()


def fill(spark, folder):
    """Gives the disk a little more room after each failure."""
    for format in STEPS:
        place, filler = folder / "disk" / format, folder / "disk/filler"
        publish(spark, folder, place, format, night="old")
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(8 << 20))
        failures = 0
        with Reader(spark, folder, [place]) as reader:
            while True:
                try:
                    publish(spark, folder, place, format)
                    break
                except Exception as error:
                    if "No space left" not in str(error):
                        raise
                    failures += 1
                    os.truncate(filler, filler.stat().st_size - 16_384 * failures)
        statuses = [row.status for row in mfspark.versions(spark, place / "model").collect()]
        print(format, failures, reader.nights(place), *statuses, flush=True)
        filler.unlink()


def race(spark, folder):
    model = mfspark.load(spark, folder / "old")
    for format in STEPS:
        print("ready", flush=True)
        sys.stdin.readline()
        print(*(model.save(folder / format, format) for _ in range(2)), flush=True)


if __name__ == "__main__":
    settings = SHORT_JOB | {"spark.master": "local[24]", "spark.default.parallelism": "2"}
    globals()[sys.argv[1]](embedded_session(settings=settings), Path(sys.argv[2]))
