"""A rating from the rows of the factor tables, as docs/storage.md defines it."""

import numpy as np


def deviation(lag):
    return np.sign(lag) * (abs(lag) / 365) ** 0.4


def score(user, item, seconds=None, days=None):
    """Without the offset. Either row may be None; `days` are the model's first and last."""
    total = sum(row["bias"] for row in (user, item) if row)
    factors = np.array(user["factors"]) if user else None
    if seconds is not None and user:
        day, (first, centre, last) = int(seconds // 86_400), user["span"]
        share = deviation(np.clip(day, first, last) - centre) - deviation(last - centre)
        factors = factors + share * np.array(user["drift"])
        total += share * user["bias_drift"]
        total += dict(zip(user["days"], user["day_biases"], strict=True)).get(day, 0)
    if seconds is not None and item:
        day = np.clip(int(seconds // 86_400), *days)
        total += item["bin_biases"][(day - days[0]) * 30 // (days[1] - days[0] + 1)]
    return total + (factors @ item["factors"] if user and item else 0)


def scores(user_table, item_table, pairs, days=None):
    users, items = ({row["id"]: row for row in t.to_pylist()} for t in (user_table, item_table))
    return np.array(
        [
            score(users.get(row["user"]), items.get(row["item"]), days and row["time"], days)
            for row in pairs.to_pylist()
        ]
    )
