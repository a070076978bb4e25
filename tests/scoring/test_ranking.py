import random

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_approx_df_equality
from pyspark.sql import functions as F

from mfspark import ALS, Model, SettingError
from mfspark.compat import from_arrow
from mfspark.scoring import ranking
from mfspark.tables import Tables
from tests.reference.ranking import best
from tests.support import Side


@pytest.fixture(params=["one cell", "six cells"])
def grid(request, monkeypatch):
    """Small data never needs a grid, so force one."""
    if request.param == "six cells":
        monkeypatch.setattr(ranking, "_grid", lambda *_: (2, 3))


@pytest.fixture(scope="module")
def seen(table):
    return set(zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True))


def scores_of(model):
    users, items = Side.of(model.user_factors), Side.of(model.item_factors)
    biases = model.info.offset + users.biases[:, None] + items.biases
    return biases + users.factors @ items.factors.T


def ids(spark, values, kind="long"):
    return spark.createDataFrame([(value,) for value in values], f"anything {kind}")


def assert_lists(found, rows, source="model", scale=(-np.inf, np.inf)):
    rows = [(int(q), int(c), r, float(np.clip(s, *scale)), source) for q, c, r, s in rows]
    expected = found.sparkSession.createDataFrame(rows, found.schema)
    order = [found.columns[0], "rank"]
    assert_approx_df_equality(found.sort(order), expected.sort(order), 1e-4, ignore_nullable=True)


def test_recommend_leaves_out_seen_items(grid, explicit_model, seen):
    found = explicit_model.recommend(5)
    assert found.dtypes == [
        *[("user_id", "bigint"), ("item_id", "bigint")],
        *[("rank", "int"), ("score", "float"), ("source", "string")],
    ]
    assert_lists(
        found, best(scores_of(explicit_model), range(40), range(30), 5, seen), scale=(1, 5)
    )


def test_k_above_the_catalogue_gives_a_short_list(implicit_model):
    expected = best(scores_of(implicit_model), range(40), range(30), 30)
    assert_lists(implicit_model.recommend(1000, exclude_seen=False), expected)


def test_subsets_and_excluded_pairs(spark, grid, implicit_model, seen):
    users, items = [1, 5, 7], list(range(0, 30, 2))
    barred = [(5, item) for item in range(12)] + [(7, 2), (2**40, 1), (None, 1)]
    found = implicit_model.recommend(
        4,
        users=ids(spark, [*users, 5, None], "int"),
        items=ids(spark, [*items, 99]),
        exclude=spark.createDataFrame(barred, "userId long, movieId int"),
    )
    scores = scores_of(implicit_model)[np.ix_(users, items)]
    assert_lists(found, best(scores, users, items, 4, seen | set(barred)))


def test_top_users_of_items(spark, grid, explicit_model, seen):
    exclude = spark.createDataFrame([(u, 3) for u in range(20)], "user_id long, item_id long")
    barred = {(item, user) for user, item in seen} | {(3, user) for user in range(20)}
    found = explicit_model.recommend_users(6, exclude=exclude)
    assert found.columns[:2] == ["item_id", "user_id"]
    assert_lists(
        found, best(scores_of(explicit_model).T, range(30), range(40), 6, barred), scale=(1, 5)
    )


def test_similar_items_by_cosine(grid, explicit_model):
    vectors = Side.of(explicit_model.item_factors).factors
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = best(vectors @ vectors.T, range(30), range(30), 4, {(n, n) for n in range(30)})
    assert_lists(explicit_model.similar_items(4), expected)


def test_an_allow_list_of_one_seen_one_unknown_and_one_other(spark, implicit_model, seen):
    old, new = (next(i for i in range(30) if ((0, i) in seen) == flag) for flag in (True, False))
    found = implicit_model.recommend(users=ids(spark, [0]), items=ids(spark, [old, 99, new]))
    assert [row.item_id for row in found.collect()] == [new]


def test_unknown_users_get_popular_items_with_ties_by_id(spark, grid, implicit_model, table):
    shares = np.bincount(table["item"]) / 40
    exclude = spark.createDataFrame([(99, int(shares.argmax()))], "user_id long, item_id long")
    found = implicit_model.recommend(20, users=ids(spark, [99]), exclude=exclude)
    assert_lists(found, best([shares], [99], range(30), 20, {(99, shares.argmax())}), "popularity")


def test_unknown_users_of_a_rating_model_get_biases(spark, explicit_model):
    scores = explicit_model.info.mean + Side.of(explicit_model.item_factors).biases
    found = explicit_model.recommend(3, users=ids(spark, [99]))
    assert_lists(found, best([scores], [99], range(30), 3), "bias")


def test_user_ids_of_another_type_come_back_unchanged(spark, implicit_model):
    found = implicit_model.recommend(1, users=ids(spark, ["7", "007"], "string")).collect()
    assert sorted((r.user_id, r.source) for r in found) == [("007", "popularity"), ("7", "model")]


def test_a_subset_that_changes_between_reads_still_gets_no_seen_items(
    ratings, implicit_model, seen
):
    coin = F.udf(lambda: random.SystemRandom().random() < 0.5, "boolean").asNondeterministic()
    users = ratings.select("user_id").distinct().where(coin())
    found = implicit_model.recommend(30, users=users).collect()
    assert {row.source for row in found} == {"model"}
    assert not seen & {(row.user_id, row.item_id) for row in found}


def test_an_empty_subset_gives_no_rows(spark, implicit_model):
    assert implicit_model.recommend(users=ids(spark, [])).collect() == []
    assert implicit_model.recommend(items=ids(spark, [])).collect() == []


def test_tied_scores_go_to_the_lower_id(grid, implicit_model):
    tables = implicit_model.tables
    alike = tables.item_factors.withColumn("factors", F.array_repeat(F.lit(0.3).cast("float"), 4))
    model = Model(Tables(tables.user_factors, alike, None, tables.info))
    found = model.recommend(3, exclude_seen=False).select("rank", "item_id").distinct()
    assert sorted(found.collect()) == [(1, 0), (2, 1), (3, 2)]


def test_a_user_who_liked_nothing_gets_popular_unseen_items(spark):
    rows = {"user": [1, 2, 2, 3, 3], "item": [1, 1, 2, 2, 3], "value": [-1.0, 1, 1, 1, 1]}
    model = ALS(implicit=True, rank=2).fit(from_arrow(spark, pa.table(rows)))
    found = model.recommend(users=ids(spark, [1])).sort("rank").select("item_id", "source")
    assert found.collect() == [(2, "popularity"), (3, "popularity")]


def test_without_history_seen_items_are_not_returned_in_silence(ratings):
    model = ALS(rank=2, iterations=1, keep_history=False).fit(ratings)
    with pytest.raises(SettingError, match="exclude_seen=False"):
        model.recommend()
    assert model.recommend(30, exclude_seen=False, exclude=ratings).count() == 40 * 30 - 500


@pytest.mark.parametrize("k", [0, 2.5, "3"])
def test_bad_k(implicit_model, k):
    with pytest.raises(SettingError, match="k cannot be"):
        implicit_model.recommend(k)


def test_a_list_past_the_limit_is_refused(explicit_model, monkeypatch):
    monkeypatch.setattr("mfspark.scoring.ranking.MAX_LIST", 35)
    assert explicit_model.recommend(10**9, exclude_seen=False).count() == 40 * 30
    with pytest.raises(SettingError, match="at most 35"):
        explicit_model.recommend_users(36)
