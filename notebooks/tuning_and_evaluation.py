# Databricks notebook source
# MAGIC %md
# MAGIC # Tuning and evaluation
# MAGIC Holds rows out, searches for settings on the rest, and judges the winner beside a baseline.
# MAGIC Without `events` it makes up plays.

# COMMAND ----------

import pandas as pd

import mfspark
from mfspark.data.synthetic import play_counts
from mfspark.evaluation import evaluate, split, tune

dbutils.widgets.text("events", "", "Table of interactions")
dbutils.widgets.dropdown("kind", "implicit", ["implicit", "ratings"])
dbutils.widgets.text("ranks", "8,16,32")

if source := dbutils.widgets.get("events"):
    rows = mfspark.read_interactions(spark, source)
else:
    rows = spark.createDataFrame(play_counts(500).to_pandas())
train, test = split(rows, test_share=0.2)

# COMMAND ----------

# MAGIC %md
# MAGIC `tune` holds out a fifth of the training rows for itself, so the test rows stay unseen.

# COMMAND ----------

estimator = mfspark.ALS(implicit=dbutils.widgets.get("kind") == "implicit")
ranks = [int(rank) for rank in dbutils.widgets.get("ranks").split(",")]
found = tune(estimator, train, {"rank": ranks})
display(found.trials)

# COMMAND ----------

figures = evaluate(found.best.fit(train), test)
baseline = figures["baseline"]
beside = [(name, figures[name], baseline[name]) for name in baseline]
display(pd.DataFrame(beside, columns=["figure", "model", "baseline"]))
