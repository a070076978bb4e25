import json

import numpy as np
import pyarrow as pa
import pytest
import pytrec_eval
from pyspark.ml.evaluation import RegressionEvaluator

from mfspark import ALS, InputError
from mfspark.evaluation import evaluate
from mfspark.scoring import ranking
from mfspark.settings import ALSSettings
from tests.reference.dense import DenseProblem
from tests.support import frame_of, random_ratings, table_of

COLUMNS = "user_id long, item_id long, value double"
COLD = table_of([(77, 1, 5.0), (1, 77, 5.0), (78, 78, 2.0)])
TEST = pa.concat_tables([random_ratings(40, 30, 200, seed=5), COLD])


def trec_figures(lists, relevant, k):
    """By NIST's trec_eval, whose MAP divides by all of a user's relevant items."""
    run = {str(user): {str(i): float(-n) for n, i in enumerate(lists[user])} for user in relevant}
    truth = {str(user): dict.fromkeys(map(str, items), 1) for user, items in relevant.items()}
    names = {"precision": f"P_{k}", "recall": f"recall_{k}", "ndcg": f"ndcg_cut_{k}"}
    names |= {"map": f"map_cut_{k}", "mrr": "recip_rank", "hit_rate": f"success_{k}"}
    by_user = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
    for user, figures in by_user.items():
        figures[names["map"]] *= len(truth[user]) / min(k, len(truth[user]))
    found = {
        f"{ours}@{k}": np.mean([f[theirs] for f in by_user.values()])
        for ours, theirs in names.items()
    }
    return found | {f"coverage@{k}": len({i for user in relevant for i in lists[user]}) / 30}


@pytest.mark.parametrize("grid", [(1, 1), (2, 4)], ids=str)
def test_figures_agree_with_trec_eval_and_mllib(spark, explicit_model, table, grid, monkeypatch):
    monkeypatch.setattr(ranking, "_grid", lambda *_: grid)
    test = frame_of(spark, TEST)
    found = evaluate(explicit_model, test, k=3, relevant_from=2)
    relevant, lists = {}, {}
    for user, item, value in zip(*TEST.to_pydict().values(), strict=True):
        if value >= 2:
            relevant.setdefault(user, set()).add(item)
    for row in explicit_model.recommend(3, users=test).sort("rank").collect():
        lists.setdefault(row.user_id, []).append(row.item_id)
    expected = trec_figures(lists, relevant, 3)
    scored = explicit_model.predict(test).selectExpr("double(prediction)", "value AS label")
    expected |= {m: RegressionEvaluator(metricName=m).evaluate(scored) for m in ("rmse", "mae")}
    counts = dict(rows=203, cold_rows=3, skipped_rows=0, users=len(relevant), cold_users=2)
    seen = set(zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True))
    repeats = sum((user, item) in seen for user, items in relevant.items() for item in items)
    baseline = found.pop("baseline")
    assert found == pytest.approx(
        expected | counts | {"users_without_recommendations": 0, "seen_pairs": repeats}
    )

    popular = np.argsort(-np.bincount(table["item"]), kind="stable").tolist()
    lists = {user: [i for i in popular if (user, i) not in seen][:3] for user in relevant}
    users, items = (
        np.r_[means, np.zeros(60)] for means in DenseProblem(table, ALSSettings()).damped_means(5)
    )
    errors = (
        np.mean(table["value"])
        + users[TEST["user"]]
        + items[TEST["item"]]
        - TEST["value"].to_numpy()
    )
    expected = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(abs(errors))}
    assert baseline == pytest.approx(trec_figures(lists, relevant, 3) | expected, rel=1e-5)


def test_one_relevant_item_that_is_found(spark, implicit_model):
    best = implicit_model.recommend(10).where("user_id = 3 AND rank = 1").first().item_id
    rows = [("3", str(best)), ("3", str(best)), (None, "1"), (" ", "1")]
    found = evaluate(implicit_model, spark.createDataFrame(rows, "user string, item string"))
    assert (found["precision@10"], found["recall@10"], found["ndcg@10"]) == (0.1, 1, 1)
    assert (found["users"], found["skipped_rows"]) == (1, 2)
    assert "rmse" not in found


def test_a_user_without_recommendations_counts_as_a_miss(spark):
    model = ALS(rank=1, implicit=True, iterations=1).fit(
        spark.createDataFrame([(1, 1, 1.0), (1, 2, 1.0), (2, 1, 1.0)], COLUMNS)
    )
    found = evaluate(model, spark.createDataFrame([(1, 9, 1.0), (2, 2, 1.0)], COLUMNS))
    assert (found["hit_rate@10"], found["users_without_recommendations"]) == (0.5, 1)


def test_without_a_relevant_item_ranking_figures_are_null(spark, explicit_model):
    found = evaluate(explicit_model, spark.createDataFrame([(1, 1, 1.0)], COLUMNS))
    assert '"ndcg@10": null' in json.dumps(found, allow_nan=False)


@pytest.mark.parametrize(
    ("rows", "message"), [([], "no complete row"), ([(1, 1, np.nan)], "not finite")]
)
def test_unusable_test_data_is_refused(spark, explicit_model, rows, message):
    with pytest.raises(InputError, match=message):
        evaluate(explicit_model, spark.createDataFrame(rows, COLUMNS))


def test_an_implicit_model_stops_on_ranking(spark, ratings):
    test = frame_of(spark, TEST)
    model = ALS(rank=4, implicit=True, iterations=9, patience=1, solver="exact").fit(ratings, test)
    figures = [entry.validation_ndcg for entry in model.info.log]
    assert model.info.kept_iteration == np.argmax(figures) + 1 == len(figures) - 1
    assert evaluate(model, test, baseline=False)["ndcg@10"] == pytest.approx(max(figures))


def test_weights_count_as_they_do_in_training(spark, ratings):
    test = frame_of(spark, random_ratings(40, 30, 100, seed=5, weights=True))
    model = ALS(rank=2, iterations=2).fit(ratings, test)
    found = evaluate(model, test, ranking=False, baseline=False)
    assert found["rmse"] == pytest.approx(model.info.log[-1].validation_rmse, rel=1e-5)
