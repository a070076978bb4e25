import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from deltalake import DeltaTable, QueryBuilder
from pyspark.sql import functions as F

import mfspark
from mfspark import Model, StoreError
from mfspark.compat import from_arrow
from mfspark.evaluation import evaluate
from mfspark.store.ledger import FORMAT_VERSION
from tests.support import extended, statuses

STORAGE_PAGE = Path(__file__).parents[2] / "docs/storage.md"
both_formats = pytest.mark.parametrize("format", ["delta", "parquet"])


def assert_same(found, expected):
    assert found.info == expected.info
    for name in ("user_factors", "item_factors", "history"):
        pair = (getattr(model.tables, name) for model in (found, expected))
        assert_df_equality(*pair, ignore_row_order=True, ignore_nullable=True)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("place", "format"),
    [("path", "delta"), ("path", "parquet"), extended("catalog", "delta"), ("catalog", "parquet")],
)
def test_each_save_is_a_new_version(spark, tmp_path, explicit_model, implicit_model, format, place):
    location = tmp_path / "my model" if place == "path" else f"spark_catalog.default.{format}_films"
    first = explicit_model.save(location, format)
    earlier = mfspark.load(spark, location)
    second = implicit_model.save(location)

    current = mfspark.load(spark, location)
    assert current.version == second != first == earlier.version
    assert_same(current, implicit_model)
    assert_same(earlier, explicit_model)
    assert mfspark.load(spark, location, version=first).info == explicit_model.info
    assert sorted(current.recommend(3).collect()) == sorted(implicit_model.recommend(3).collect())


def test_delta_rs_and_the_documented_sql_agree_with_predict(
    spark, tmp_path, explicit_model, ratings
):
    explicit_model.save(tmp_path)
    explicit_model.save(tmp_path, publish=False)
    reader = QueryBuilder()
    for name in ("versions", "user_factors", "item_factors"):
        reader.register(name, DeltaTable(tmp_path / name))
        rows = pa.table(reader.execute(f"SELECT * FROM {name}").read_all())
        plain = pa.schema(
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in rows.schema
        )
        from_arrow(spark, rows.cast(plain)).createOrReplaceTempView(name)
    pairs = ratings.select("user_id", "item_id")
    pairs.createOrReplaceTempView("pairs")

    current, query = re.findall(r"```sql\n(.*?)```", STORAGE_PAGE.read_text(), re.DOTALL)
    assert sorted(spark.sql(current).collect()) == sorted(explicit_model.user_factors.collect())
    found, expected = spark.sql(query), explicit_model.predict(pairs).drop("source")
    found = found.withColumn("prediction", F.col("prediction").cast("float"))
    order = pairs.columns
    assert_approx_df_equality(found.sort(order), expected.sort(order), 1e-5, ignore_nullable=True)


@both_formats
def test_a_save_that_dies_between_tables_changes_nothing(
    spark, tmp_path, explicit_model, implicit_model, format
):
    items = implicit_model.tables.item_factors
    doomed = items.withColumn("bias", F.raise_error("disk on fire").cast("float"))
    broken = Model(replace(implicit_model.tables, item_factors=doomed))

    with pytest.raises(Exception, match="disk on fire"):
        broken.save(tmp_path, format)
    with pytest.raises(StoreError, match="has finished"):
        mfspark.load(spark, tmp_path)
    explicit_model.save(tmp_path, format)
    with pytest.raises(Exception, match="disk on fire"):
        broken.save(tmp_path, format)
    assert_same(mfspark.load(spark, tmp_path), explicit_model)


@pytest.mark.parametrize("format", [extended("delta"), "parquet"])
def test_two_first_saves_at_once_are_both_whole(
    spark, tmp_path, explicit_model, implicit_model, format
):
    models = explicit_model, implicit_model
    with ThreadPoolExecutor() as pool:
        versions = list(pool.map(lambda model: model.save(tmp_path, format), models))
    for version, model in zip(versions, models, strict=True):
        assert_same(mfspark.load(spark, tmp_path, version), model)


@pytest.mark.parametrize("stranger", ["file", "folder", "delta", "versions table", "factor table"])
def test_a_location_that_holds_something_else_is_left_alone(
    spark, tmp_path, explicit_model, stranger
):
    location = tmp_path / "notes.txt" if stranger == "file" else tmp_path
    if stranger in ("file", "folder"):
        (tmp_path / "notes.txt").write_text("mine")
    elif stranger == "factor table":
        spark.range(2).write.parquet(str(tmp_path / "user_factors"))
    else:
        target = tmp_path if stranger == "delta" else tmp_path / "versions"
        spark.range(2).write.format("delta").save(str(target))
    before = files(tmp_path)
    with pytest.raises(StoreError, match="not an mfspark model"):
        explicit_model.save(location)
    assert files(tmp_path) == before


def test_catalog_names(spark, explicit_model):
    spark.range(1).write.saveAsTable("default.taken_item_factors")
    with pytest.raises(StoreError, match="taken_item_factors"):
        explicit_model.save("default.taken")
    with pytest.raises(StoreError, match=r"no schema films.*\./films\.v2"):
        explicit_model.save("films.v2")


def test_refusals_name_their_cause(spark, tmp_path, explicit_model):
    with pytest.raises(StoreError, match="no model at"):
        mfspark.load(spark, tmp_path)
    version = explicit_model.save(tmp_path, "parquet")
    with pytest.raises(StoreError, match=f"no version 'old'.*{version}"):
        mfspark.load(spark, tmp_path, "old")
    with pytest.raises(StoreError, match="holds parquet tables, not delta"):
        explicit_model.save(tmp_path, "delta")
    texts = explicit_model.tables.user_factors.withColumn("id", F.col("id").cast("string"))
    with pytest.raises(StoreError, match="Cast the ids"):
        Model(replace(explicit_model.tables, user_factors=texts)).save(tmp_path)

    shutil.rmtree(tmp_path / "item_factors")
    with pytest.raises(StoreError, match="item_factors of version"):
        mfspark.load(spark, tmp_path)
    entry = (
        spark.read.parquet(str(tmp_path / "versions")).where("event = 'published'").drop("entry")
    )
    newer = entry.withColumns(
        {"sequence": F.lit(9).cast("long"), "format_version": F.lit(FORMAT_VERSION + 1)}
    )
    newer.write.parquet(str(tmp_path / "versions/entry=newer"))
    with pytest.raises(StoreError, match="Upgrade mfspark"):
        mfspark.load(spark, tmp_path)


def test_a_model_in_format_1_opens(spark):
    """The fixture was written by the first release. Never write it again."""
    folder = Path(__file__).parent / "format_1"
    model = mfspark.load(spark, folder / "model")
    expected = json.loads((folder / "recommendations.json").read_text())
    found = model.recommend(2).sort("user_id", "rank").collect()
    assert [[row.user_id, row.item_id] for row in found] == [row[:2] for row in expected]
    assert [row.score for row in found] == pytest.approx([row[2] for row in expected], abs=1e-5)
    held_out = spark.createDataFrame([(*expected[0][:2], 3.0)], ["user_id", "item_id", "value"])
    baseline = evaluate(model, held_out, ranking=False)["baseline"]
    assert baseline["rmse"] == pytest.approx(abs(3 - model.info.mean), abs=1e-6)


def test_a_temporal_model_in_format_2_opens(spark):
    """Never write the fixture again."""
    folder = Path(__file__).parent / "format_2"
    expected = json.loads((folder / "predictions.json").read_text())
    pairs = spark.createDataFrame(expected, ["user_id", "item_id", "time", "expected"])
    for row in mfspark.load(spark, folder / "model").predict(pairs).collect():
        assert row.prediction == pytest.approx(row.expected, abs=1e-5)


@pytest.mark.parametrize("format", [extended("delta"), "parquet"])
def test_a_damaged_table_is_refused_by_name(spark, tmp_path, explicit_model, format):
    explicit_model.save(tmp_path, format)
    for table, harm in [("history", Path.unlink), ("user_factors", lambda f: f.write_text("junk"))]:
        harm(next(tmp_path.glob(f"{table}/version=*/*.parquet")))
        with pytest.raises(StoreError, match=f"The table {table} of version"):
            mfspark.load(spark, tmp_path)
    next(tmp_path.glob("versions/**/part-*.parquet")).write_text("junk")
    with pytest.raises(StoreError, match="The table versions"):
        mfspark.load(spark, tmp_path)


def test_a_model_in_format_4_opens(spark):
    """Never write the fixture again."""
    folder = Path(__file__).parent / "format_4"
    stored, model = (
        json.loads((folder / "expected.json").read_text()),
        mfspark.load(spark, folder / "model"),
    )
    assert model.info.stages == stored["seconds"]
    for row in model.predict(
        spark.createDataFrame(stored["scores"], ["user", "item", "own"])
    ).collect():
        assert row.prediction == pytest.approx(row.own, abs=1e-5)


def test_a_model_in_format_3_opens_and_folds_in(spark):
    """Never write the fixture again."""
    folder = Path(__file__).parent / "format_3"
    stored, columns = (
        json.loads((folder / "expected.json").read_text()),
        ["user_id", "item_id", "time", "value"],
    )
    model = mfspark.load(spark, folder / "model")
    assert [*statuses(spark, folder / "model").values()] == ["current", "backfill"]
    folded = model.fold_in(spark.createDataFrame(stored["events"], columns))
    for one, name in (model, "before"), (folded, "after"):
        for row in one.predict(spark.createDataFrame(stored[name], columns)).collect():
            assert row.prediction == pytest.approx(row.value, abs=1e-3)
