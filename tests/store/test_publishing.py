"""The gate, run ids and backfills."""

from dataclasses import replace

import pytest
from pyspark.sql import functions as F

import mfspark
from mfspark import ALS, GateError, Model, SettingError, StoreError
from mfspark.store import publishing
from mfspark.store.ledger import PUBLISHED
from mfspark.store.versions import ModelStore
from tests.support import extended, frame_of, planted, statuses


def altered(model, **info):
    return Model(replace(model.tables, info=replace(model.info, **info)))


def test_half_the_data_is_kept_but_refused_until_promoted(spark, tmp_path, explicit_model, ratings):
    good = explicit_model.save(tmp_path, "parquet")
    half = ALS(rank=2, iterations=1).fit(ratings.limit(250))
    with pytest.raises(GateError, match="ratings fell by 50%, from 500 to 250.*mfspark promote"):
        half.save(tmp_path, run_id="tonight")
    first, refused = mfspark.versions(spark, tmp_path).collect()
    assert (first.version, first.status, refused.status) == (good, "current", "refused")
    assert "ratings fell" in refused.reason
    assert mfspark.load(spark, tmp_path, "tonight").info == half.info
    mfspark.promote(spark, tmp_path, refused.version)
    assert half.save(tmp_path, run_id="tonight") == mfspark.load(spark, tmp_path).version


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("factors", "array(0F, float('nan'), 0F, 0F)"),
        ("factors", "array(1F)"),
        ("bias", "float('-inf')"),
    ],
)
def test_a_vector_that_is_not_finite_is_refused(spark, tmp_path, explicit_model, name, value):
    items = explicit_model.tables.item_factors.withColumn(
        name, F.expr(f"IF(id = 3, {value}, {name})")
    )
    with pytest.raises(GateError, match="1 rows of item_factors are not finite"):
        Model(replace(explicit_model.tables, item_factors=items)).save(tmp_path, "parquet")
    with pytest.raises(StoreError, match="no current version yet"):
        mfspark.load(spark, tmp_path)


def test_retries_backfills_and_corrections(spark, tmp_path, explicit_model):
    day_1, day_2 = "backfill__2027-01-01T00:00:00+00:00", "scheduled__2027-01-02T00:00:00+00:00"
    second = explicit_model.save(tmp_path, "parquet", run_id=day_2)
    assert explicit_model.save(tmp_path, run_id=day_2) == second
    first = explicit_model.save(tmp_path, run_id=day_1)
    corrected = altered(explicit_model, fingerprint="other data")
    third = corrected.save(tmp_path, run_id=day_2)
    assert statuses(spark, tmp_path) == {second: "kept", first: "backfill", third: "current"}
    assert mfspark.rollback(spark, tmp_path, third) == mfspark.rollback(spark, tmp_path, third)
    assert corrected.save(tmp_path, run_id=day_2) == third  # a late retry does not undo that
    assert mfspark.load(spark, tmp_path).version == second
    with pytest.raises(SettingError, match="data_time cannot be 'soon'"):
        corrected.save(tmp_path, data_time="soon")


def test_the_fingerprint_follows_the_data_and_the_settings_alone(ratings, explicit_model):
    def fingerprint(rows, **changes):
        settings = {"rank": 4, "iterations": 3, "reg": 0.05} | changes
        return ALS(**settings).fit(rows).info.fingerprint

    own = explicit_model.info.fingerprint
    assert fingerprint(ratings.repartition(3, "value"), blocks=3, progress=False) == own
    swapped = ratings.withColumn("item_id", F.expr("IF(item_id < 2, 1 - item_id, item_id)"))
    assert own not in (fingerprint(swapped), fingerprint(ratings, seed=1))


def test_a_backfill_that_races_with_a_later_day_does_not_stay_current(
    spark, tmp_path, explicit_model
):
    early = explicit_model.save(tmp_path, "parquet", data_time="2027-01-01", publish=False)
    store = ModelStore(spark, tmp_path)
    late = explicit_model.save(tmp_path, data_time="2027-01-02", publish=False)
    stale = store.ledger()
    stale.next_sequence += 1  # as if the other's entry had appeared just after this was read
    mfspark.publish(spark, tmp_path, late)
    version = stale.find(early)
    publishing.release(store, stale, version, store.open(version), publishing.Gating())
    assert [e.version for e in store.ledger().entries if e.event == PUBLISHED] == [
        late,
        early,
        late,
    ]


def test_a_fold_in_does_not_undo_a_later_training(spark, tmp_path, explicit_model, ratings):
    explicit_model.save(tmp_path, "parquet", run_id="2027-01-01")
    mfspark.load(spark, tmp_path).fold_in(ratings.limit(2)).save(tmp_path, run_id="2027-01-09")
    folded = mfspark.load(spark, tmp_path).fold_in(ratings.limit(3))
    nightly = explicit_model.save(tmp_path, run_id="2027-01-02")
    with pytest.raises(GateError, match="and fold in again"):
        folded.save(tmp_path, data_time="2027-01-09")
    assert mfspark.load(spark, tmp_path).version == nightly


@pytest.mark.parametrize("implicit", [False, extended(True)])
def test_held_out_data_stops_a_worse_model(spark, tmp_path, implicit):
    rows = frame_of(spark, planted(noise=0.2, count=7000))
    if implicit:
        rows = rows.where("value > 4").drop("value")
    train, test = mfspark.evaluation.split(rows)
    good, weak = (ALS(rank=r, implicit=implicit, progress=False).fit(train) for r in (4, 1))
    scrambled = good.tables.item_factors.withColumn(
        "factors", F.expr("transform(factors, x -> -x)")
    )

    def publish(model, **options):
        version = model.save(tmp_path, "parquet", publish=False)
        return mfspark.publish(spark, tmp_path, version, test, **options) == version

    with pytest.raises(GateError, match="and the baseline's is"):
        publish(Model(replace(good.tables, item_factors=scrambled)))
    assert publish(good)
    with pytest.raises(GateError, match="and the current model's is"):
        publish(weak)
    if not implicit:  # one that has seen the held-out rows is no fair rival
        ALS(rank=8, reg=1e-4, progress=False).fit(rows).save(tmp_path)
        assert publish(good, margin=0)


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs another job once, between the gate's last check and the write to the log."""

    def arrange(job):
        def check(tables):
            monkeypatch.undo()
            job()
            return []

        monkeypatch.setattr(publishing.gate, "not_finite", check)

    return arrange


@pytest.mark.extended
def test_a_fold_in_that_loses_a_race_is_served_after_its_retry(
    spark, tmp_path, explicit_model, meanwhile
):
    def fold(user):
        events = spark.createDataFrame([(user, 1, 5.0)], ["user", "item", "value"])
        mfspark.load(spark, tmp_path).fold_in(events).save(tmp_path, run_id=str(user))

    explicit_model.save(tmp_path, "parquet", run_id="100")
    meanwhile(lambda: fold(101))
    with pytest.raises(GateError, match="fold in again"):
        fold(100)
    fold(100)
    explicit_model.save(tmp_path, run_id="100")  # the training's retry undoes nothing
    assert mfspark.load(spark, tmp_path).info.counts.users == 42


@pytest.mark.extended
def test_forgetting_during_a_publish_serves_no_removed_or_withdrawn_version(
    spark, tmp_path, explicit_model, meanwhile
):
    for day in "2027-01-01", "2027-01-05":
        explicit_model.save(tmp_path, "parquet", run_id=day)
    mfspark.rollback(spark, tmp_path)
    explicit_model.save(tmp_path, run_id="2027-01-04", publish=False)
    meanwhile(lambda: mfspark.forget(spark, tmp_path, spark.range(1)))
    with pytest.raises(StoreError, match="removed version .* meanwhile"):
        mfspark.publish(spark, tmp_path, "2027-01-04")
    assert mfspark.load(spark, tmp_path).info.counts.users == 39
    mfspark.publish(spark, tmp_path, "2027-01-04")
    assert [*statuses(spark, tmp_path).values()] == ["kept", "withdrawn", "current"]


def test_a_program_folds_in_batch_after_batch(spark, tmp_path, explicit_model, ratings):
    model = Model(explicit_model.tables)
    corrected = altered(model, fingerprint="other data").fold_in(ratings.limit(1))
    model.save(tmp_path / "model", "parquet")
    for size in 1, 2:
        model = model.fold_in(ratings.limit(size))
        assert model.info.fingerprint != corrected.info.fingerprint
        version = model.save(tmp_path / "model")
    model.write_lists(spark.range(1), tmp_path / "top")
    assert mfspark.read_lists(spark, tmp_path / "top").first().model_version == version
