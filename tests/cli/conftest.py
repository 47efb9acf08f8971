from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from catmc.cli import main


@pytest.fixture
def catmc(capsysbinary, monkeypatch, tmp_path):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        out, err = (stream.decode() for stream in capsysbinary.readouterr())
        assert stopped.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def survey(tmp_path):
    """survey.csv, with six related questions, and its cells as text."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 6))
    labels = np.array(["Disagree", "Neutral", "Agree"])[np.digitize(scores, [-0.5, 0.5])]
    table = pd.DataFrame(np.where(rng.random(scores.shape) < 0.15, "", labels)).add_prefix("q")
    table.insert(0, "id", [f"{n:05}" for n in range(200)])
    table.to_csv(tmp_path / "survey.csv", index=False)
    return table


@pytest.fixture
def ratings(tmp_path):
    """ratings.csv, with one line for each of half of 60 x 20 cells."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((60, 20)) < 0.5)
    scores = rng.normal(size=60)[users] + rng.normal(size=20)[items]
    stars = np.digitize(scores, [-1.5, -0.5, 0.5, 1.5]) + 1
    table = pd.DataFrame({"user": users + 1, "item": items + 1, "rating": stars})
    table.to_csv(tmp_path / "ratings.csv", index=False)
    return table
