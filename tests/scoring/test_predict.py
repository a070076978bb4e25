import numpy as np
import pytest
from chispa import assert_approx_df_equality

from mfspark import ALS, InputError
from tests.support import Side

RESULT = "user_id long, item_id long, prediction float, source string"


def assert_predicts(spark, model, expected):
    expected = spark.createDataFrame([(u, i, float(p), s) for u, i, p, s in expected], RESULT)
    order = ["user_id", "item_id"]
    found = model.predict(expected.select(*order))
    assert_approx_df_equality(found.sort(order), expected.sort(order), 1e-5, ignore_nullable=True)


def test_ratings_are_clipped_and_strangers_get_biases(spark, explicit_model):
    users, items = Side.of(explicit_model.user_factors), Side.of(explicit_model.item_factors)
    mean = explicit_model.info.mean
    scores = mean + users.biases[:, None] + items.biases + users.factors @ items.factors.T
    assert scores.min() < 1
    assert scores.max() > 5
    expected = [(u, i, score, "model") for (u, i), score in np.ndenumerate(scores.clip(1, 5))]
    expected += [(99, 2, mean + items.biases[2], "bias"), (3, 99, mean + users.biases[3], "bias")]
    expected += [(99, 99, mean, "bias"), (None, None, mean, "bias"), (None, None, mean, "bias")]
    assert_predicts(spark, explicit_model, expected)


def test_without_biases_strangers_get_the_mean(spark, ratings, table):
    model = ALS(rank=2, iterations=2, biases="none", reg=0.1).fit(ratings)
    known = Side.of(model.user_factors).factors[0] @ Side.of(model.item_factors).factors[1]
    assert_predicts(
        spark, model, [(0, 1, known, "model"), (99, 1, np.mean(table["value"]), "bias")]
    )


def test_implicit_strangers_get_popularity(spark, implicit_model, table):
    users, items = Side.of(implicit_model.user_factors), Side.of(implicit_model.item_factors)
    share = np.mean(table["item"].to_numpy() == 2) * len(table) / 40
    expected = [(0, 1, users.factors[0] @ items.factors[1], "model")]
    expected += [(99, 2, share, "popularity"), (0, 99, 0, "popularity")]
    assert_predicts(spark, implicit_model, expected)


def test_other_columns_and_other_id_types_pass_through(spark, explicit_model):
    pairs = spark.createDataFrame(
        [("1", 2, "x"), ("01", 2, "y")], "who string, what short, `a.b` string"
    )
    scored = explicit_model.predict(pairs, user_col="who", item_col="what")
    assert scored.dtypes[:3] == pairs.dtypes
    assert sorted((row["a.b"], row.source) for row in scored.collect()) == [
        ("x", "model"),
        ("y", "bias"),
    ]


def test_a_column_is_never_overwritten(spark, explicit_model):
    pairs = spark.createDataFrame([(1, 2, "web")], "user_id long, item_id long, Source string")
    with pytest.raises(InputError, match="source_col"):
        explicit_model.predict(pairs)
    assert explicit_model.predict(pairs, source_col="basis").first().Source == "web"
