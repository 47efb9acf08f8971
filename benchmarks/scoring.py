"""The same scores for every contestant that gives probabilities."""

import numpy as np

from catmc.evaluation import Calibration
from catmc.methods import rules, scores

LEVEL = 0.9


def score(result, path, truth, ordered, labels=None):
    """Add the scores of the probabilities saved at `path` to a result, if there is one.

    A peer has no prediction sets of its own, so each half of the test cells calibrates the other's.
    """
    if result is None:
        return None
    chances = np.load(path)
    ordered = np.broadcast_to(ordered, len(truth))
    result.figures |= {
        "log_loss": scores.log_loss(chances, truth),
        "accuracy": scores.accuracy(chances, truth),
        "calibration": Calibration.measure(chances.max(axis=1), rules.mode(chances) == truth).error,
    }
    if labels is not None:
        result.figures["rmse"] = np.sqrt(np.mean((chances @ labels - labels[truth]) ** 2))
    if "set_size" not in result.figures:
        conformity = scores.of_truth(rules.conformity(chances, ordered), truth)
        first = np.random.default_rng(0).random(len(truth)) < 0.5
        inside = np.zeros(chances.shape, bool)
        for half in (first, ~first):
            inside[half] = rules.sets(
                chances[half], ordered[half], np.sort(conformity[~half]), LEVEL
            )
        result.figures["coverage"] = scores.of_truth(inside, truth).mean()
        result.figures["set_size"] = inside.sum(axis=1).mean()
    return result
