"""For spark-submit: train, and kill the given worker's executor during the third iteration."""

import logging
import sys
import threading

import psutil
from pyspark.sql import SparkSession

from mfspark import ALS


def kill_executor(worker):
    children = psutil.Process(worker).children()  # the launcher script may have left one too
    (executor,) = (child for child in children if child.name() == "java")
    executor.kill()
    print("killed an executor", flush=True)


class Saboteur(logging.Handler):
    def emit(self, record):
        print(record.getMessage(), flush=True)
        if record.getMessage().startswith("iteration 2/"):
            threading.Timer(0.3, kill_executor, [int(sys.argv[2])]).start()


if __name__ == "__main__":
    logging.getLogger("mfspark").addHandler(Saboteur())
    logging.getLogger("mfspark").setLevel(logging.INFO)
    folder = sys.argv[1]
    ratings = SparkSession.builder.getOrCreate().read.parquet(f"{folder}/ratings.parquet")
    model = ALS(rank=4, iterations=4, engine="cluster", blocks=2).fit(ratings)
    model.user_factors.write.parquet(f"{folder}/users")
    model.item_factors.write.parquet(f"{folder}/items")
