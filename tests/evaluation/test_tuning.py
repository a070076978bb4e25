import tomllib

import numpy as np
import pytest

from mfspark import ALS, SGD, SettingError
from mfspark.evaluation import Tuned, evaluate, tune
from mfspark.evaluation.spaces import candidates
from mfspark.settings import ALSSettings
from tests.support import fit_table, frame_of, planted


def test_a_grid_reads_the_data_once_and_scores_as_separate_fits_do(spark, tmp_path):
    def note(batches):
        with open(tmp_path / "reads", "a") as log:
            log.write("read\n")
        yield from batches

    table = planted(noise=0.3)
    training = frame_of(spark, table[:3500]).coalesce(1)
    space = {"rank": [1, 20], "reg": ["auto", 1.0]}
    found = tune(
        ALS(iterations=4), training.mapInArrow(note, training.schema), space,
        validation=frame_of(spark, table[3500:]),
    )  # fmt: skip
    assert (tmp_path / "reads").read_text() == "read\n"
    for row in found.trials.collect():
        reg = row.reg if row.reg == "auto" else float(row.reg)
        alone = fit_table(table[:3500], table[3500:], iterations=4, rank=row["rank"], reg=reg)
        assert row.score == pytest.approx(alone.log[-1].validation_rmse, rel=1e-3)
    assert found.best == ALS(iterations=4, rank=20, reg="auto")
    assert tomllib.loads(found.toml) == dict(algorithm="als", iterations=4, rank=20, reg="auto")


def test_implicit_models_are_tuned_for_ranking(spark, ratings, table):
    training, test = frame_of(spark, table[:400]), frame_of(spark, table[400:])
    found = tune(ALS(implicit=True, iterations=2), training, {"rank": [1, 4]}, validation=test)
    assert found.score == max(row.score for row in found.trials.collect())
    assert found.score == pytest.approx(evaluate(found.best.fit(training), test)["ndcg@10"])


def test_a_trial_that_diverges_is_recorded(ratings):
    found = tune(SGD(rank=2, iterations=3), ratings, {"learning_rate": [5.0, 0.01]})
    failed = found.trials.where("score IS NULL").first()
    assert (failed.learning_rate, found.best.learning_rate) == (5, 0.01)
    assert "diverged" in failed.error


def test_random_draws_are_seeded_distinct_and_in_range():
    space = {"rank": (2, 200), "reg": (0.001, 10), "biases": ["none", "static"]}
    drawn = candidates(ALSSettings(), space, 200)
    assert (
        drawn
        == candidates(ALSSettings(), space, 200)
        != candidates(ALSSettings(seed=1), space, 200)
    )
    assert len(set(map(str, drawn))) == 200
    assert all(2 <= own["rank"] <= 200 and 0.001 <= own["reg"] <= 10 for own in drawn)
    assert 70 < sum(own["reg"] < 0.1 for own in drawn) < 130
    assert len(candidates(ALSSettings(), {"rank": [1, 2]}, 5)) == 2


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "nothing to search"),
        ({"rnak": [1]}, "Did you mean 'rank'"),
        ({"rank": [8, 0]}, "rank cannot be 0"),
        ({"rank": 8}, "Give a list"),
        ({"reg": (0.1, 1)}, "and trials"),
        ({"implicit": [True, False]}, "one search for each"),
        ({"rank": range(1, 500), "seed": range(500)}, "249500 trials"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(space, message):
    with pytest.raises(SettingError, match=message):
        candidates(ALSSettings(), space, None)


def test_the_toml_rebuilds_the_best_settings():
    best = ALS(implicit=True, rank=32, alpha=0.5)
    settings = tomllib.loads(Tuned(best, 0, None).toml)
    assert ALS.pick(settings) == best


def test_a_range_follows_the_setting_s_type():
    drawn = candidates(ALSSettings(), {"reg": (1, 3), "rank": np.array([2, 3])}, 20)
    assert len({own["reg"] for own in drawn}) > 10
