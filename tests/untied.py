"""Generated tables in which no relation holds, though many columns are strongly correlated."""

import numpy as np
import pandas as pd


def untied_table(seed):
    rng = np.random.default_rng(seed)
    rows, columns = int(30 * (5000 / 30) ** rng.random()), rng.integers(3, 25)
    traits, strength = rng.integers(1, 4), rng.choice([0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.98])
    latent = rng.normal(size=(rows, traits))
    table = {}
    if grouped := rng.random() < 0.25:
        table["person_id"] = person = np.arange(rows) // 4
        latent = 0.95 * latent[person] + 0.31 * latent
    shared_cuts, holes = rng.random() < 0.5, rng.choice([0, 0.05, 0.2])
    for column in range(columns):
        score = latent[:, rng.integers(traits)] * np.sqrt(strength) * rng.choice([1, 1, -1])
        score = score + rng.normal(size=rows) * np.sqrt(1 - strength)
        shift = 0 if shared_cuts else rng.normal(0, 0.7)
        match rng.choice(["binary", "likert", "likert", "count", "normal", "skewed", "nominal"]):
            case "binary":
                values = (score > shift) * 1
            case "likert":
                levels = 5 if shared_cuts else rng.integers(3, 8)
                values = 1 + np.searchsorted(np.linspace(-1.3, 1.3, levels - 1) + shift, score)
            case "count":
                values = rng.poisson(np.exp(score + shift))
            case "normal":
                values = (50 + 10 * (score + shift)).round(rng.integers(3))
            case "skewed":
                values = np.exp(3 + score + shift).round(1)
            case _:
                values = rng.permutation(list("abcd"))[
                    np.searchsorted([-0.6, 0, 0.7], score + shift)
                ]
        table[f"q_{column}"] = pd.Series(values).mask(rng.random(rows) < holes)
    return pd.DataFrame(table), grouped
