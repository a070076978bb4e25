# Databricks notebook source
# MAGIC %md
# MAGIC # mfspark quick start
# MAGIC Trains on made-up play counts, recommends, and says why. First install mfspark's wheel,
# MAGIC without the `spark` extra:
# MAGIC `%pip install "/Volumes/.../mfspark-0.4.0-py3-none-any.whl[report]"`.

# COMMAND ----------

import mfspark
from mfspark.data.synthetic import catalogue, play_counts

dbutils.widgets.text("listeners", "500")
dbutils.widgets.text("rank", "16")

plays = spark.createDataFrame(play_counts(int(dbutils.widgets.get("listeners"))).to_pandas())
model = mfspark.ALS(implicit=True, rank=int(dbutils.widgets.get("rank"))).fit(plays)
model  # noqa: B018

# COMMAND ----------

recommendations = model.recommend(k=5)
display(recommendations.orderBy("user_id", "rank"))

# COMMAND ----------

# MAGIC %md
# MAGIC A track's name shows its genre, so you can judge its neighbours and the reasons for a list.

# COMMAND ----------

display(model.similar_items(k=3).orderBy("item_id", "rank"))

# COMMAND ----------

first = recommendations.where("user_id = 'listener-0000' AND rank = 1")
display(model.explain(first).orderBy("contribution", ascending=False))

# COMMAND ----------

# MAGIC %md
# MAGIC The latent space, with one listener's history and recommendations. Drag to turn it.

# COMMAND ----------

tracks = spark.createDataFrame(catalogue().to_pandas())
mfspark.report.space(model, tracks, colour_col="genre", user="listener-0000")
