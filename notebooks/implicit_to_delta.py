# Databricks notebook source
# MAGIC %md
# MAGIC # From implicit feedback to Delta tables
# MAGIC Trains on a table of plays, clicks or purchases, saves a version of the model, and replaces
# MAGIC a table of recommendations. Without `events` it makes up plays.

# COMMAND ----------

import mfspark
from mfspark.data.synthetic import play_counts

dbutils.widgets.text("events", "", "Table of events")
dbutils.widgets.text("schema", "workspace.default", "Catalog and schema to write to")
dbutils.widgets.text("rank", "64")
dbutils.widgets.text("k", "10")
dbutils.widgets.text("run_id", "", "Run id, such as {{job.run_id}}")
dbutils.widgets.dropdown("mlflow", "no", ["no", "yes"], "Log to MLflow")

source, schema = dbutils.widgets.get("events"), dbutils.widgets.get("schema")
location, output = f"{schema}.listening", f"{schema}.listening_top"

# COMMAND ----------

if source:
    events = mfspark.read_interactions(spark, source)
else:
    events = spark.createDataFrame(play_counts(500).to_pandas())
model = mfspark.ALS(implicit=True, rank=int(dbutils.widgets.get("rank"))).fit(events)

# COMMAND ----------

# MAGIC %md
# MAGIC The version becomes current only if it passes the gate. A run id makes retries safe.

# COMMAND ----------

version = model.save(location, run_id=dbutils.widgets.get("run_id"))
if dbutils.widgets.get("mlflow") == "yes":
    mfspark.log_to_mlflow(model, location, version)
display(mfspark.versions(spark, location))

# COMMAND ----------

current = mfspark.load(spark, location)
current.write_lists(current.recommend(int(dbutils.widgets.get("k"))), output)
display(spark.table(output).orderBy("user_id", "rank"))
