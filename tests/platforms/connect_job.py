"""What a Databricks workspace would run, through the Connect server in SPARK_REMOTE."""

import os
import runpy
import sys
import time
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import yaml
from pyspark.sql import SparkSession

import mfspark
from benchmarks import serverless
from mfspark import ml
from mfspark.cli import main
from mfspark.data.synthetic import play_counts
from mfspark.engines.holding import tidy
from tests.support import ROOT, Side, fit_table, planted


def bundle(spark, schema):
    plays = spark.createDataFrame(play_counts(300, 200))
    for name, part in zip(
        ("events", "held_out"), mfspark.evaluation.split(plays, seed=1), strict=True
    ):
        part.write.saveAsTable(f"{schema}.{name}")
    text = (ROOT / "conf/databricks.yml").read_text()
    job = yaml.safe_load(text.replace("${var.schema}", schema).replace("{{job.run_id}}", "7"))
    for task in job["resources"]["jobs"]["mfspark"]["tasks"]:
        words = task["python_wheel_task"]["parameters"]
        main(words + ["--rank=8"] * (words[0] == "train"))
    lists = spark.table(f"{schema}.recommendations").groupBy("model_version").count()
    assert lists.collect() == [(mfspark.load(spark, f"{schema}.recommender", "7").version, 3000)]


def other_calls(spark, folder):
    table = planted(noise=0.5)
    pyarrow.csv.write_csv(table, f"{folder}/ratings.csv")
    ratings = mfspark.read_interactions(spark, f"{folder}/ratings.csv")
    estimator = mfspark.ALS(rank=4, iterations=2, engine="cluster", blocks=2)
    estimator.fit(ratings, checkpoint_at=f"{folder}/m", checkpoint_minutes=0)
    estimator.fit(ratings, checkpoint_at=f"{folder}/m").save(f"{folder}/m", "parquet")
    model = mfspark.load(spark, f"{folder}/m")
    texts = pa.schema({"user": pa.string(), "item": pa.string(), "value": pa.float64()})
    Side.of(model.user_factors).assert_close(
        fit_table(table.cast(texts), rank=4, iterations=2).users
    )
    new = spark.createDataFrame([("new", "1", 5.0)], ["user", "item", "value"])
    model.fold_in(new).save(f"{folder}/m")
    assert [*mfspark.forget(spark, f"{folder}/m", new).values()] == [1]
    assert mfspark.prune(spark, f"{folder}/m") == []
    dated = ratings.selectExpr("*", "1.6e9 + 1e6 * value AS time")
    temporal = mfspark.ALS(rank=2, iterations=1, temporal=True).fit(dated)
    assert temporal.predict(dated).where("source = 'model'").count() == len(table)


def notebook(spark, name, **given):
    """With stand-ins for the two things that only Databricks has."""
    values, shown = dict(given), []

    def widget(name, default, *_):
        values.setdefault(name, default)

    def display(rows):
        shown.append(rows.toPandas() if hasattr(rows, "toPandas") else rows)

    widgets = SimpleNamespace(text=widget, dropdown=widget, get=values.__getitem__)
    platform = {"spark": spark, "dbutils": SimpleNamespace(widgets=widgets), "display": display}
    path = ROOT / "notebooks" / f"{name}.py"
    assert path.read_text().startswith("# Databricks notebook source\n")
    names = runpy.run_path(str(path), platform)
    assert all(map(len, shown))
    return SimpleNamespace(**names, shown=shown)


def notebooks(spark, schema, folder):
    assert len(notebook(spark, "quick_start").shown[0]) == 5 * 500
    events = f"{schema}.events"
    served = notebook(spark, "implicit_to_delta", schema=schema, events=events, rank="8", k="2")
    assert served.shown[-1].model_version.tolist() == [served.version] * 600
    figures = notebook(spark, "tuning_and_evaluation", events=events, ranks="1,8").figures
    assert figures["ndcg@10"] > figures["baseline"]["ndcg@10"]
    ml.export_model(mfspark.load(spark, f"{folder}/m"), f"{folder}/mllib")
    moved = notebook(spark, "moving_from_mllib", mllib_model=f"{folder}/mllib")
    assert [len(rows) for rows in moved.shown] == [500, 1, 2500, 5 * 120]
    moved.model.save(f"{folder}/adapter")
    assert ml.ALSModel.load(f"{folder}/adapter").getUserCol() == "listener"
    assert len(list((ROOT / "notebooks").glob("*.py"))) == 4


if __name__ == "__main__":
    folder, limits = sys.argv[1:]
    if limits == "serverless":
        serverless.impose()
    spark, schema = SparkSession.builder.getOrCreate(), f"spark_catalog.{limits}"
    spark.sql(f"CREATE SCHEMA {schema}")
    spark.range(1).write.saveAsTable(f"{schema}.mfspark_scratch_1_0123abcd")  # long abandoned
    os.environ["MFSPARK_SCRATCH"] = schema

    def scratch():
        return spark.sql(f"SHOW TABLES IN {schema} LIKE 'mfspark_scratch_*'").count()

    for step, arguments in (
        (bundle, [schema]),
        (other_calls, [folder]),
        (notebooks, [schema, folder]),
    ):
        started = time.time()
        with tidy():
            step(spark, *arguments)
            used = scratch()
        print(step.__name__, round(time.time() - started), "s", file=sys.stderr)
    assert (bool(used > 1), scratch()) == ((True, 0) if limits == "serverless" else (False, 1))
    print("all ran")
