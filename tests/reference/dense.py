"""The objectives as dense float64 least squares, written from the papers' definitions."""

import numpy as np


class DenseProblem:
    """Minimise Σ weight·(target − offset − biases − x·y)² over layers of full matrices, plus
    each row's penalty."""

    def __init__(self, table, settings):
        self.settings = settings
        self.user_ids, user = np.unique(table["user"].to_pylist(), return_inverse=True)
        self.item_ids, item = np.unique(table["item"].to_pylist(), return_inverse=True)
        self.values = np.zeros((len(self.user_ids), len(self.item_ids)))
        self.weights = np.zeros_like(self.values)
        np.add.at(self.values, (user, item), table["value"].to_numpy())
        self.weights[user, item] = table["weight"] if "weight" in table.column_names else 1
        self.biased = settings.biases == "learned"
        self.offset = np.average(self.values, weights=self.weights) if self.biased else 0

    def layers(self):
        settings, values = self.settings, self.values
        if not settings.implicit:
            return [(self.weights, values - self.offset)]
        size = {"linear": abs(values), "log": np.log(1 + abs(values)), "binary": values != 0}
        observed = settings.alpha * self.weights * size[settings.confidence]
        if settings.unobserved_weight is None:
            return [(1 + observed, 1.0 * (values > 0))]
        everywhere = np.full_like(values, settings.unobserved_weight)
        return [(observed, 1.0 * (values > 0)), (everywhere, np.zeros_like(values))]

    def penalties(self, axis):
        """λ for each user (axis 1) or item (axis 0)."""
        settings = self.settings
        counts = (self.weights * (self.values > 0 if settings.implicit else 1)).sum(axis=axis)
        if settings.reg_scaling == "none":
            return np.full(len(counts), settings.reg)
        if settings.reg_scaling == "count":
            return settings.reg * counts
        unobserved = (settings.unobserved_weight or 1) if settings.implicit else 0
        return (
            settings.reg * (counts + unobserved * self.values.shape[axis]) ** settings.reg_exponent
        )

    def solve(self, factors, biases, axis):
        """The best users (axis 1) or items (axis 0) for the other side's factors and biases."""
        design = np.c_[factors, np.ones(len(factors))] if self.biased else factors
        layers = [(w, t) if axis else (w.T, t.T) for w, t in self.layers()]
        rows = []
        for row, penalty in enumerate(self.penalties(axis)):
            left = [np.sqrt(w[row])[:, None] * design for w, _ in layers]
            right = [np.sqrt(w[row]) * (t[row] - biases) for w, t in layers]
            left.append(np.sqrt(penalty) * np.eye(design.shape[1]))
            right.append(np.zeros(design.shape[1]))
            rows.append(np.linalg.lstsq(np.vstack(left), np.concatenate(right), rcond=None)[0])
        rows = np.array(rows)
        return (rows[:, :-1], rows[:, -1]) if self.biased else (rows, np.zeros(len(rows)))

    def squared_error(self, users, items):
        scores = users.factors @ items.factors.T + users.biases[:, None] + items.biases
        return sum((weight * (target - scores) ** 2).sum() for weight, target in self.layers())

    def rmse(self, users, items):
        return np.sqrt(self.squared_error(users, items) / sum(w.sum() for w, _ in self.layers()))

    def objective(self, users, items):
        return self.squared_error(users, items) + sum(
            self.penalties(axis) @ ((side.factors**2).sum(axis=1) + side.biases**2)
            for axis, side in ((1, users), (0, items))
        )

    def damped_means(self, damping):
        """Of users and of items, the items' taken first."""
        weights, prior = self.weights, damping * self.weights[self.weights > 0].mean()
        excess = self.values - np.average(self.values, weights=weights)
        items = (weights * excess).sum(axis=0) / (weights.sum(axis=0) + prior)
        return (weights * (excess - items)).sum(axis=1) / (weights.sum(axis=1) + prior), items
