import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from mfspark.errors import InputError
from mfspark.kernels.periods import period_terms
from tests.reference import predicting
from tests.support import dated, fit_table, table_of


def days_of(table):
    days = table["time"].to_numpy() // 86_400
    return int(days.min()), int(days.max())


@pytest.mark.parametrize("seed", range(5))
def test_period_terms_equal_a_dense_ridge_regression(seed):
    random = np.random.default_rng(seed)
    periods = random.integers(6, size=40).astype(np.uint16)
    weights, residuals = random.uniform(0.1, 2, 40), random.normal(1, 1, 40)
    design = np.c_[np.ones(40), periods[:, None] == np.unique(periods)]
    normal = design.T @ (weights[:, None] * design)
    inverse = np.linalg.inv(normal + np.diag([0] + [3.0] * (len(normal) - 1)))
    solution = inverse @ design.T @ (weights * residuals)
    expected = design @ solution

    terms, squares, freedom = period_terms(
        np.array([0, 0, 40]), periods, weights, weights * residuals, 3.0
    )
    np.testing.assert_allclose(terms, expected - np.average(expected, weights=weights), atol=1e-6)
    assert squares == pytest.approx(solution[1:] @ solution[1:])
    assert freedom == pytest.approx(np.trace(inverse @ normal) - 1)


@pytest.mark.parametrize("settings", [{}, {"reg": 0.02}], ids=str)
def test_planted_time_effects_are_recovered(settings):
    table, planted = dated()
    fit = fit_table(table[:7000], table[7000:], rank=4, temporal=True, **settings)
    timeless = fit_table(table[:7000], table[7000:], rank=4, history="user", **settings)
    assert fit.log[-1].validation_rmse < 0.6 * timeless.log[-1].validation_rmse

    users, items = (rows.sort_by("id").to_pydict() for rows in (fit.user_table, fit.item_table))
    bins, true_bins = np.array(items["bin_biases"]), planted["bins"]
    daily = [
        dict(zip(*pair, strict=True))
        for pair in zip(users["days"], users["day_biases"], strict=True)
    ]
    drift = np.array(users["drift"]) @ fit.items.factors.T + np.array(users["bias_drift"])[:, None]
    pairs = {
        "drift": (drift, planted["drift"] + planted["bias_drift"][:, None]),
        "bins": [b - b.mean(axis=1, keepdims=True) for b in (bins, true_bins)],
        "days": (
            [daily[row["user"]].get(row["time"] // 86_400, 0) for row in table.to_pylist()],
            planted["days"],
        ),
    }
    for name, (found, truth) in pairs.items():
        assert np.corrcoef(np.ravel(found), np.ravel(truth))[0, 1] > 0.75, name


@pytest.mark.parametrize("layout", [Layout(3, 2), Layout(2, 2, 15, 12)], ids=str)
@pytest.mark.parametrize("settings", [{"history": "both"}, {"patience": 1, "reg": 0.001}], ids=str)
def test_the_log_agrees_with_the_tables(layout, settings):
    table, _ = dated(50, 30, 900)
    training = table[:700]
    odd = table_of(
        [(77, 1, 5.0, 1.56e9), (1, 77, 1.0, 1.56e9), (2, 2, 3.0, 4e9), (3, 3, 3.0, 9.0)], "time"
    )
    held_out = pa.concat_tables([table[700:], odd])
    fit = fit_table(training, held_out, layout, rank=3, temporal=True, iterations=6, **settings)
    values = training["value"].to_numpy()

    def rmse(rows, scale):
        scores = predicting.scores(fit.user_table, fit.item_table, rows, days_of(training))
        return np.sqrt(np.mean((np.clip(values.mean() + scores, *scale) - rows["value"]) ** 2))

    if fit.kept == 6:
        assert fit.log[-1].rmse == pytest.approx(rmse(training, (-np.inf, np.inf)), rel=1e-3)
    tolerance = 1e-4 if fit.kept == 6 else 0.05  # after an early stop users are solved again
    expected = rmse(held_out, (values.min(), values.max()))
    assert fit.log[fit.kept - 1].validation_rmse == pytest.approx(expected, rel=tolerance)


def test_blocks_and_row_order_do_not_matter():
    table, settings = dated(50, 30, 900)[0], {"rank": 2, "temporal": True, "iterations": 5}
    one = fit_table(table, layout=Layout(1, 1), **settings)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    many = fit_table(shuffled, table[:1], layout=Layout(70, 5), **settings)
    many.users.assert_close(one.users)
    many.items.assert_close(one.items)


def test_without_time_effects_it_costs_next_to_nothing():
    table, _ = dated()
    table = table.set_column(
        3, "time", pa.array(np.random.default_rng(0).permutation(table["time"]))
    )
    fits = (
        fit_table(table[:7000], table[7000:], rank=4, history="user", temporal=t)
        for t in (True, False)
    )
    temporal, timeless = (fit.log[-1].validation_rmse for fit in fits)
    assert temporal < 1.01 * timeless


def test_a_single_day_trains():
    table = dated(20, 10, 100)[0].set_column(3, "time", pa.array([1.6e9] * 100))
    fit = fit_table(table, rank=2, temporal=True, iterations=5)
    fit.users.assert_close(fit_table(table, rank=2, history="user", iterations=5).users, 1e-2)


def test_spreadsheet_serials_are_refused():
    with pytest.raises(InputError, match="1970.*spreadsheet"):
        fit_table(table_of([(1, 1, 3.0, 45_000.0), (2, 1, 4.0, 45_300.0)], "time"), temporal=True)
