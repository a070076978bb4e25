# Databricks notebook source
# MAGIC %md
# MAGIC # mfspark quick start
# MAGIC Trains on made-up play counts and recommends. Install mfspark on the cluster first, without
# MAGIC its `spark` extra.

# COMMAND ----------

from pyspark.sql import SparkSession

import mfspark
from mfspark.data.synthetic import play_counts

spark = SparkSession.builder.getOrCreate()
plays = spark.createDataFrame(play_counts(listeners=500))

# COMMAND ----------

model = mfspark.ALS(implicit=True, rank=16).fit(plays)
recommendations = model.recommend(k=5)
recommendations.orderBy("user_id", "rank").show(10)

# COMMAND ----------

model.similar_items(k=3).orderBy("item_id", "rank").show(9)
