import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from mfspark.engines.memory import MemoryEngine
from mfspark.errors import InputError
from tests.reference.dense import DenseProblem
from tests.support import fit_table, planted, random_ratings, table_of


def test_planted_factors_predict_unseen_ratings():
    table = planted()
    fit = fit_table(table[:3500], table[3500:], rank=3, reg=1e-4, iterations=30)
    assert fit.log[-1].validation_rmse < 0.1 < np.std(table["value"]) / 10


def test_ratings_that_are_only_offsets_are_fitted_exactly():
    fit = fit_table(planted(rank=0), rank=2, reg=1e-6, iterations=15)
    assert fit.log[-1].rmse < 2e-3


@pytest.mark.parametrize("settings", [{"reg": 0.1}, {"implicit": True}], ids=str)
@pytest.mark.parametrize("ids", [pa.int64(), pa.string()], ids=str)
@pytest.mark.parametrize(
    "layout",
    [Layout(7, 7), Layout(2, 1), Layout(2, 5), Layout(300, 300), Layout(3, 3, 6, 2)],
    ids=str,
)
def test_factors_depend_on_neither_blocks_nor_row_order(settings, ids, layout):
    table = random_ratings().cast(pa.schema({"user": ids, "item": ids, "value": pa.float64()}))
    one = fit_table(table, layout=Layout(1, 1), rank=4, iterations=4, **settings)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    many = fit_table(shuffled, layout=layout, rank=4, iterations=4, **settings)
    many.users.assert_close(one.users)
    many.items.assert_close(one.items)
    assert many.history() == one.history() == sorted(zip(*table.to_pydict().values(), strict=True))


def test_the_seed_changes_the_factors():
    first, second = (fit_table(random_ratings(), rank=4, reg=0.05, seed=seed) for seed in (0, 1))
    assert abs(first.users.factors - second.users.factors).max() > 0.1


@pytest.mark.parametrize("biases", ["learned", "none"])
@pytest.mark.parametrize("layout", [Layout(2, 3), Layout(2, 2, 5, 3)], ids=str)
def test_held_out_rmse_counts_cold_rows_and_does_not_touch_training(biases, layout):
    table = random_ratings(count=300)
    training = table[:250]
    held_out = pa.concat_tables(
        [table[250:], table_of([(77, 1, 5.0), (1, 77, 1.0), (78, 78, 2.0)])]
    )
    settings = {"rank": 3, "iterations": 3, "biases": biases, "reg": 0.05, "layout": layout}
    fit, blind = fit_table(training, held_out, **settings), fit_table(training, **settings)
    fit.users.assert_close(blind.users, 1e-4)
    fit.items.assert_close(blind.items, 1e-4)

    mean, errors = np.mean(training["value"]), []
    for user, item, value in zip(*held_out.to_pydict().values(), strict=True):
        guess = mean + sum(s.biases[n] for s, n in ((fit.users, user), (fit.items, item)) if n < 77)
        if max(user, item) < 77:
            guess += fit.users.factors[user] @ fit.items.factors[item] - mean * (biases == "none")
        errors.append(np.clip(guess, 1, 5) - value)
    assert fit.log[-1].validation_rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), 1e-5)


def test_patience_stops_and_keeps_the_best_iteration():
    table = planted(rank=0, noise=1.0, count=2500)  # factors can only learn the noise
    settings = {"rank": 12, "reg": 3.0, "reg_scaling": "none", "solver": "exact"}
    fit = fit_table(table[:2000], table[2000:], iterations=50, patience=2, **settings)
    errors = [entry.validation_rmse for entry in fit.log]
    assert fit.kept == np.argmin(errors) + 1 == len(fit.log) - 2 < 48
    fit.users.assert_close(fit_table(table[:2000], iterations=fit.kept, **settings).users, 1e-4)


def test_tolerance_stops_and_users_are_still_solved_exactly():
    table = random_ratings()
    fit = fit_table(table, rank=8, reg=0.05, iterations=200, tolerance=0.01, cg_steps=1)
    falls = [1 - b.objective / a.objective for a, b in zip(fit.log, fit.log[1:], strict=False)]
    assert falls[-1] < 0.01 <= min(falls[:-1])
    expected, _ = DenseProblem(table, fit.settings).solve(fit.items.factors, fit.items.biases, 1)
    np.testing.assert_allclose(fit.users.factors, expected, atol=2e-4)


def test_a_weight_of_two_equals_the_row_twice():
    table = random_ratings()
    weighted = table.append_column("weight", pa.array([2.0] * 100 + [1.0] * 150))
    doubled = pa.concat_tables([table, table[:100]])
    settings = {"rank": 3, "reg": 0.1, "duplicates": "keep"}
    fit_table(weighted, **settings).users.assert_close(fit_table(doubled, **settings).users)


def test_data_without_any_weight_is_refused():
    with pytest.raises(InputError, match="weight 0"):
        fit_table(table_of([(1, 1, 3.0, 0.0), (2, 1, 4.0, 0.0)], "weight"))


def test_held_mail_does_not_grow_with_iterations():
    class Counting(MemoryEngine):
        def run(self, *arguments):
            sent.append(super().run(*arguments))
            return sent[-1]

    sent = []
    fit_table(random_ratings(), engine=Counting(2), rank=2, iterations=20)
    assert sum(bool(mail.held) for mail in sent) <= 4 < len(sent)
