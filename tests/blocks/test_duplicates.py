from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from tests.support import fit_table, table_of


def merged(rows, policy):
    """What a policy means, for one pair's (value, weight, time) rows."""
    if policy in ("latest", "max"):
        place = 2 if policy == "latest" else 0
        rows = [row for row in rows if row[place] == max(other[place] for other in rows)]
    values, weights, _ = zip(*rows, strict=True)
    return np.average(values, weights=weights) * (len(rows) if policy == "sum" else 1)


@pytest.mark.parametrize("policy", ["sum", "mean", "latest", "max"])
@pytest.mark.parametrize("seed", range(3))
def test_policies(policy, seed):
    random = np.random.default_rng(seed)
    rows = random.integers([0, 0, 1, 1, 0], [9, 12, 6, 4, 3], (200, 5)).tolist()
    pairs = defaultdict(list)
    for user, item, *rest in rows:
        pairs[user, item].append(rest)
    table = table_of(rows, "weight", "time")
    table = table.set_column(4, "time", table["time"].cast(pa.float64()))
    history = fit_table(table, rank=1, iterations=1, duplicates=policy).history()
    assert [row[:2] for row in history] == sorted(pairs)
    expected = [merged(pairs[pair], policy) for pair in sorted(pairs)]
    np.testing.assert_allclose([row[2] for row in history], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "timed", "values"),
    [
        ({}, True, [2]),
        ({}, False, [4]),
        ({"implicit": True}, True, [12]),
        ({"duplicates": "keep"}, True, [2, 5, 5]),
    ],
)
def test_default_policies(settings, timed, values):
    table = table_of([(1, 1, 5.0, 10.0), (1, 1, 2.0, 20.0), (1, 1, 5.0, None)], "time")
    fit = fit_table(table if timed else table.drop_columns("time"), rank=1, **settings)
    assert [row[2] for row in fit.history()] == values
