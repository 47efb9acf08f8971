"""A coverage study: resample a real table, make holes at random, impute, and pool."""

import numpy as np

import catmc
from benchmarks import tables

ROWS, MISSING, DRAWS = 600, 0.3, 20
# The columns that stay whole and set the chance of a hole, and the pairs whose slope is estimated.
DESIGNS = {
    "bfi": (
        ["A1", "E2", "N3"],
        [("N1", "N2"), ("A2", "A3"), ("C4", "C5"), ("E1", "E2"), ("N4", "N3"), ("O1", "C1")],
    ),
    "income": (
        ["SEX", "AGE", "EDUCATION"],
        [("INCOME", "AGE"), ("HOUSEHOLD.SIZE", "UNDER18"), ("AREA", "INCOME"), ("INCOME", "SEX")],
    ),
}


class Study:
    """The population is the table's complete rows, so every true value is known."""

    def __init__(self, name, folder):
        table, rows, columns, truth = tables.load(folder)
        codes = tables.codes_of(table)
        codes[rows, table.columns.get_indexer(columns)] = truth
        self.population = codes[(codes >= 0).all(axis=1)]
        self.names = list(table.columns)
        self.levels = np.array([len(kind.categories) for kind in table.dtypes])
        self.ordered = np.array([kind.ordered for kind in table.dtypes])
        whole, pairs = DESIGNS[name]
        self.whole = table.columns.get_indexer(whole)
        self.holed = np.setdiff1d(np.arange(len(self.names)), self.whole)
        self.pairs = [tuple(table.columns.get_indexer(pair)) for pair in pairs]
        # A normal interval for a share needs some 30 cases, with or without holes.
        self.shares = [
            (column, level)
            for column in self.holed
            for level in range(self.levels[column])
            if 0.05 < (self.population[:, column] == level).mean() < 0.95
        ]

    def sample(self, repeat):
        """Codes with -1 for holes."""
        rng = np.random.default_rng(repeat)
        codes = self.population[rng.integers(len(self.population), size=ROWS)]
        known = self.population[:, self.whole]
        drivers = (codes[:, self.whole] - known.mean(axis=0)) / known.std(axis=0)
        logits = drivers @ rng.choice([-0.5, 0.5], (len(self.whole), len(self.holed)))
        shift = np.full(len(self.holed), np.log(MISSING))
        for _ in range(20):
            chance = 1 / (1 + np.exp(-logits - shift))
            shift += 4 * (MISSING - chance.mean(axis=0))
        codes[:, self.holed] = np.where(rng.random(chance.shape) < chance, -1, codes[:, self.holed])
        return codes

    def estimates(self, codes):
        """Each quantity's estimate and variance. Slopes use the sandwich variance."""
        found = {f"mean {self.names[c]}": codes[:, c] for c in self.holed if self.ordered[c]}
        found |= {f"share {self.names[c]}={k}": codes[:, c] == k for c, k in self.shares}
        result = {name: (v.mean(), v.var(ddof=1) / len(v)) for name, v in found.items()}
        for target, source in self.pairs:
            y, x = (codes[:, c] - codes[:, c].mean() for c in (target, source))
            slope = x @ y / (x @ x)
            variance = np.sum((x * (y - slope * x)) ** 2) / (x @ x) ** 2 * len(x) / (len(x) - 2)
            result[f"slope {self.names[target]}~{self.names[source]}"] = slope, variance
        return result

    def intervals(self, completed):
        """(2, quantities) the ends of the pooled 95% intervals."""
        values = np.array([list(self.estimates(codes).values()) for codes in completed])
        pooled = catmc.pool(values[:, :, 0], values[:, :, 1], df_complete=ROWS - 2)
        return np.array([pooled.low, pooled.high])
