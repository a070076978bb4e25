import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import mfspark
from mfspark import StoreError
from mfspark.cli import main
from mfspark.store.versions import ModelStore
from tests.support import extended, statuses

STRAY = "20200101T000000000000Z-dead"


places = pytest.mark.parametrize(
    ("place", "format"),
    [("path", "parquet"), extended("path", "delta"), extended("default.{}", "parquet")],
)


def held(store):
    return {
        v
        for t in ("user_factors", "item_factors", "history")
        for v in store.layout.versions(t, store.format)
    }


@places
def test_pruning_spares_the_current_version_and_the_one_before(
    spark, tmp_path, explicit_model, place, format
):
    location = tmp_path / "my `films` 100%" if place == "path" else place.format("pruned")
    oldest, before, current = (explicit_model.save(location, format) for _ in range(3))
    reader, store = mfspark.load(spark, location, oldest), ModelStore(spark, location)
    store.write(explicit_model.tables, STRAY)
    assert mfspark.prune(spark, location, keep=0, grace_hours=0) == [oldest]
    assert statuses(spark, location) == {before: "kept", current: "current"}
    assert held(store) == {before, current}
    with pytest.raises(Exception, match="was removed|FAILED_READ_FILE|FileNotFound"):
        reader.recommend(1).collect()
    with pytest.raises(StoreError, match="it was pruned"):
        mfspark.load(spark, location, oldest)


def test_pruning_spares_what_is_recent(spark, tmp_path, explicit_model):
    names = [explicit_model.save(tmp_path, "parquet") for _ in range(4)]
    mfspark.rollback(spark, tmp_path)
    store, writing = ModelStore(spark, tmp_path), f"{names[0]}0"
    store.write(explicit_model.tables, writing)
    assert (
        mfspark.prune(spark, tmp_path, keep=0)
        == mfspark.prune(spark, tmp_path, grace_hours=0)
        == []
    )
    assert mfspark.prune(spark, tmp_path, keep=0, grace_hours=0) == names[:1]
    assert held(store) == {*names[1:], writing}


@places
def test_forgotten_users_leave_every_version(
    spark, tmp_path, explicit_model, implicit_model, capsys, place, format
):
    location = str(tmp_path / "model") if place == "path" else place.format("forgetful")
    first, second = (model.save(location, format) for model in (explicit_model, implicit_model))
    mfspark.rollback(spark, location)
    store = ModelStore(spark, location)
    store.write(explicit_model.tables, STRAY)
    text = "nobody\n3\n4\n5, J\n6, K\n7, L\n8, M\n" if place == "path" else "why;User\na;3\nb;4\n"
    (tmp_path / "users.txt").write_text(text)
    main(["forget", "--model", location, "--users", str(tmp_path / "users.txt")])
    lost = json.loads(capsys.readouterr().out)
    assert list(lost.values()) == [2, 2]
    assert statuses(spark, location) == dict(zip(lost, ["current", "withdrawn"], strict=True))
    assert held(store) == set(lost)
    for name, model in (first, explicit_model), (second, implicit_model):
        found = mfspark.load(spark, location, name).tables
        for table in "user_factors", "history":
            expected = getattr(model.tables, table).where("id NOT IN (3, 4)")
            assert_df_equality(
                getattr(found, table), expected, ignore_row_order=True, ignore_nullable=True
            )
    if (place, format) == ("path", "parquet"):
        for table in "user_factors", "history":
            files = Path(location, table).rglob("*.parquet")
            assert not {3, 4} & {i for file in files for i in pq.read_table(file)["id"].to_pylist()}
        assert mfspark.forget(spark, location, spark.range(3, 5)) == {}


def test_users_leave_a_model_of_format_1_too(spark, tmp_path):
    location = shutil.copytree(Path(__file__).parent / "format_1/model", tmp_path / "model")
    before = mfspark.load(spark, location)
    user, count = before.user_factors.first().id, before.info.counts.users
    mfspark.forget(spark, location, spark.createDataFrame([(user,)], ["id"]))
    assert mfspark.load(spark, location).recommend(1, exclude_seen=False).count() == count - 1


def test_a_damaged_version_and_a_dead_write_do_not_keep_users(spark, tmp_path, explicit_model):
    _, damaged = (explicit_model.save(tmp_path, "parquet", publish=own) for own in (True, False))
    debris = tmp_path / f"history/version={STRAY}/_temporary/0/_temporary/attempt_1"
    shutil.move(tmp_path / f"history/version={damaged}", debris)
    with pytest.raises(StoreError, match=f"every version but {damaged}"):
        mfspark.forget(spark, tmp_path, spark.range(2))
    assert not debris.exists()
    assert mfspark.prune(spark, tmp_path, damaged) == [damaged]
    (current,) = statuses(spark, tmp_path)
    assert mfspark.load(spark, tmp_path).info.counts.users == 38
    with pytest.raises(StoreError, match="is current"):
        mfspark.prune(spark, tmp_path, current)
