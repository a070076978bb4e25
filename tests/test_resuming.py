"""Checkpoints and warm starts on real Spark. tests/training has them for every kind of model."""

import contextlib
import logging

import pytest

import mfspark
from mfspark import ALS, InputError, SettingError, StoreError
from mfspark.cli import main
from mfspark.store.versions import ModelStore
from tests.support import Side, extended


class Killed(BaseException):
    pass


@contextlib.contextmanager
def dying_after(iteration, caplog):
    def die(record):
        if record.getMessage().startswith(f"iteration {iteration}/"):
            raise Killed
        return True

    caplog.set_level(logging.INFO, "mfspark")
    logging.getLogger("mfspark").addFilter(die)
    try:
        with pytest.raises(Killed):
            yield
    finally:
        logging.getLogger("mfspark").removeFilter(die)
    caplog.clear()


@pytest.mark.parametrize(
    ("engine", "place"), [("cluster", "path"), extended("memory", "default.resumed")]
)
def test_a_killed_fit_resumes(spark, tmp_path, ratings, caplog, engine, place):
    location = tmp_path if place == "path" else place
    estimator = ALS(rank=3, iterations=3, history="user", engine=engine, blocks=2)
    with dying_after(2 if place == "path" else 1, caplog):
        estimator.fit(ratings, checkpoint_at=location, checkpoint_minutes=0)
    resumed = estimator.fit(ratings.repartition(3), checkpoint_at=location)
    assert "resuming after" in caplog.text
    assert "iteration 1/" not in caplog.text
    Side.of(resumed.user_factors).assert_close(Side.of(estimator.fit(ratings).user_factors), 0)
    resumed.save(location, "parquet")
    layout = ModelStore(spark, location).layout
    assert not layout.versions("checkpoints", layout.plainest_format("checkpoints"))


def test_a_checkpoint_of_something_else_is_not_used(tmp_path, ratings, explicit_model, caplog):
    settings = {"rank": 4, "iterations": 2}
    with dying_after(1, caplog):
        ALS(**settings).fit(ratings, checkpoint_at=tmp_path, checkpoint_minutes=0)
    ALS(**settings).fit(ratings.limit(499), checkpoint_at=tmp_path)
    ALS(**settings, damping=4).fit(ratings, checkpoint_at=tmp_path)
    ALS(**settings, blocks=3).fit(ratings, checkpoint_at=tmp_path)
    ALS(**settings).fit(ratings, checkpoint_at=tmp_path, warm_start=explicit_model)
    max(tmp_path.glob("checkpoints/*/*.parquet"), key=lambda file: file.stat().st_size).unlink()
    ALS(**settings).fit(ratings, checkpoint_at=tmp_path)
    assert "resuming" not in caplog.text
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match="not an mfspark model"):
        ALS(**settings).fit(ratings, checkpoint_at=tmp_path)


def test_a_warm_start_is_the_same_on_both_engines_and_id_types(ratings, explicit_model):
    texts = ratings.selectExpr("string(user_id)", "string(item_id)", "value")
    first, second = (
        ALS(rank=4, iterations=1, reg=0.05, engine=engine, blocks=blocks).fit(
            rows, warm_start=explicit_model
        )
        for engine, blocks, rows in (("memory", 1, ratings), ("cluster", 3, texts))
    )
    assert first.info.log[0].objective == pytest.approx(second.info.log[0].objective, rel=1e-4)
    assert first.info.log[0].objective < explicit_model.info.log[-1].objective
    with pytest.raises(SettingError, match="has rank 4, not 5"):
        ALS(rank=5).fit(ratings, warm_start=explicit_model)
    with pytest.raises(SettingError, match="has implicit False, not True"):
        ALS(rank=4, implicit=True).fit(ratings, warm_start=explicit_model)
    with pytest.raises(InputError, match="shares 0 users"):
        ALS(rank=4).fit(
            ratings.withColumn("user_id", ratings.user_id + 99), warm_start=explicit_model
        )


@pytest.mark.extended
def test_two_nights_and_a_fold_in_from_the_command_line(spark, tmp_path, ratings, capsys, caplog):
    def command(*arguments):
        main([*map(str, arguments), "--model", str(tmp_path / "model")])
        return capsys.readouterr().out.strip()

    caplog.set_level(logging.INFO, "mfspark")
    ratings.write.parquet(str(tmp_path / "in"))
    train = "train", "--input", tmp_path / "in", "--rank", 2, "--format", "parquet", "--warm-start"
    first = command(*train, "--run-id", "one", "--held-out", tmp_path / "in", "--margin", 0.5)
    second = command(*train, "--run-id", "two", "--no-publish")
    assert caplog.text.count("stored vectors of 40 users") == 1
    assert mfspark.load(spark, tmp_path / "model").version == first
    assert command("publish", "--version", "two") == second
    (tmp_path / "new.csv").write_text("user,item,rating\n70,1,5\n70,2,1\n")
    fold = "fold-in", "--input", tmp_path / "new.csv", "--run-id", "noon"
    assert command(*fold) == command(*fold)
    assert mfspark.load(spark, tmp_path / "model").info.counts.users == 41
    command("prune", "--keep", 0, "--grace-hours", 0)
    assert f"removed {first}\n" in caplog.text
