"""The estimate of a fit's memory, and the refusal of a job that cannot fit."""

import tracemalloc

import made
import numpy as np
import pytest

import catmc
from catmc import links, theory
from catmc.methods.factors.memory import FitSize
from catmc.runtime import memory


def test_the_estimate_bounds_the_measured_peak():
    link = links.CumulativeProbit([-1.5, -0.6, 0.3, 1.2])
    ratings = theory.simulate((30_000, 400), 4, link, 400_000).observations()
    model = catmc.Completer(max_rank=14, max_iter=8, n_jobs=1)
    model.fit(theory.simulate((2000, 400), 4, link, 20_000).observations())  # compiles
    tracemalloc.start()
    model.fit(ratings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.model_.columns.size == 16
    estimate = FitSize.of(len(ratings), 30_000, ratings.cells.layout, None).needs(14)
    assert 0.6 * estimate < peak < 1.1 * estimate


def test_less_memory_lowers_the_rank_and_the_peak(monkeypatch):
    link = links.CumulativeProbit([-1.5, -0.6, 0.3, 1.2])
    ratings = theory.simulate((4000, 400), 25, link, 200_000, bound=12).observations()

    def peak_of(model):
        tracemalloc.start()
        model.fit(ratings)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    roomy, cramped = catmc.Completer(n_jobs=1, max_rank=46), catmc.Completer(n_jobs=1, max_rank=46)
    roomy.fit(ratings)  # compiles
    free = 0.7 * peak_of(roomy)
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "available", lambda: free)
    with pytest.warns(UserWarning, match="Free memory limited the rank"):
        assert peak_of(cramped) < 1.1 * free
    assert cramped.report_.rank < roomy.report_.rank


@pytest.mark.parametrize("link", [None, links.CumulativeProbit([-1.5, -0.6, 0.3, 1.2])])
def test_the_convex_estimate_is_a_floor_near_the_peak(link, monkeypatch):
    table = made.holed(made.survey(4000, 20))
    model = catmc.ConvexCompleter(link=link, radius=300, n_jobs=1).fit(table)
    ratings = model.observations_
    tracemalloc.start()
    model.fit(ratings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "available", lambda: peak)
    model.fit(ratings)
    monkeypatch.setattr(memory, "available", lambda: peak // 3)
    with pytest.raises(catmc.InputError, match=r"at least \d+ MB.*default method"):
        model.fit(ratings)


def test_a_fit_is_refused_before_it_starts(split, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**6)
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    stages = []
    ratings = catmc.Observations.from_long(split[0], "user", "item", "rating")
    with pytest.raises(catmc.InputError, match="and 1 MB is free"):
        catmc.Completer().fit(ratings, progress=lambda *report: stages.append(report))
    assert not stages


def test_a_limit_on_the_address_space_counts():
    resource, psutil = pytest.importorskip("resource"), pytest.importorskip("psutil")
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("this system does not report the limit")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, before[1]))
    try:
        assert 0 < memory.available() <= 1.1e8
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_one_wide_column_does_not_widen_the_others():
    rng = np.random.default_rng(0)
    table = made.holed(made.survey(6000, 9).assign(town=rng.integers(0, 250, 6000)))
    table = table.astype({"town": "category"})
    model = catmc.Completer(n_jobs=1).fit(table)  # compiles
    tracemalloc.start()
    model.fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cells = model.dataset_.cells
    padded = 8 * model.held_out_.cells * 250  # one member's predictions
    assert peak < 4 * padded
    assert peak < FitSize.of(len(cells), 6000, cells.layout, None, blended=True).needs(62)
