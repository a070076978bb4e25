"""Train, save, load and score through a local Spark Connect server."""

import sys

from pyspark.sql import SparkSession

import mfspark

if __name__ == "__main__":
    folder = sys.argv[1]
    options = {
        "spark.ui.enabled": "false",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = SparkSession.builder.remote("local[2]").config(map=options).getOrCreate()
    ratings = mfspark.read_interactions(spark, f"{folder}/ratings.csv")
    for engine in ("memory", "cluster"):
        model = mfspark.ALS(rank=4, iterations=2, engine=engine).fit(ratings)
        model.save(f"{folder}/{engine}", "parquet")
    model = mfspark.load(spark, f"{folder}/cluster")
    users = ratings.select("user_id").where("user_id = '1'")
    train, test = mfspark.evaluation.split(ratings.selectExpr("*", "1.6e9 + 1e6 * value AS time"))
    temporal = mfspark.ALS(rank=2, iterations=1, temporal=True).fit(train)
    assert mfspark.evaluation.evaluate(temporal, test)["rows"] == test.count()
    print(model.recommend(3, users=users).count(), model.predict(ratings).count())
