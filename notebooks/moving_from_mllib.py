# Databricks notebook source
# MAGIC %md
# MAGIC # Moving from MLlib
# MAGIC An MLlib program in which only the import has changed, and then the step beyond it.

# COMMAND ----------

from pyspark.sql import functions as F

import mfspark
from mfspark.data.synthetic import play_counts
from mfspark.ml import ALS  # was: from pyspark.ml.recommendation import ALS

dbutils.widgets.text("rank", "16")
dbutils.widgets.text("mllib_model", "", "Path of a model that MLlib saved")

rank = int(dbutils.widgets.get("rank"))
plays = spark.createDataFrame(play_counts(500).to_pandas())

# COMMAND ----------

# MAGIC %md
# MAGIC The ids are text here, which MLlib would need a `StringIndexer` for.

# COMMAND ----------

als = ALS(rank=rank, implicitPrefs=True, userCol="listener", itemCol="track", ratingCol="plays")
model = als.fit(plays)
lists = model.recommendForAllUsers(5)
display(lists)
display(model.transform(plays).agg(F.avg("prediction")))

# COMMAND ----------

# MAGIC %md
# MAGIC mfspark's own interface also leaves out what a listener has heard, and serves unknown ones.

# COMMAND ----------

display(mfspark.ALS(implicit=True, rank=rank).fit(plays).recommend(5))

# COMMAND ----------

# MAGIC %md
# MAGIC A model that MLlib saved scores here as it does there.

# COMMAND ----------

if path := dbutils.widgets.get("mllib_model"):
    imported = mfspark.ml.import_model(spark, path, implicit=True)
    display(imported.recommend(5, exclude_seen=False))
