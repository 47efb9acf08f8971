"""Validation in the shape of a table's own holes, on generated tables whose holes are known."""

import made
import numpy as np
import pandas as pd
import pytest

import catmc
from catmc.cli.fit_summary import describe_fit
from catmc.data import repeats, splitting
from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.gaps import Forms, count_untested

ROWS, COLUMNS = 1500, 12
PLACES = np.arange(COLUMNS)


def dataset(codes, holes=None, **fields):
    cells = Cells.from_codes(codes, Layout.uniform(codes.shape[1], int(codes.max()) + 1))
    return Dataset(cells, holes=codes < 0 if holes is None else holes, **fields)


def noise(missing, levels=5):
    return np.where(missing, -1, np.random.default_rng(1).integers(0, levels, missing.shape))


def hidden_in(data):
    held = splitting.validation(data, np.random.default_rng(0))
    return data.cells.select(held).codes() >= 0


def chance(*shape):
    return np.random.default_rng(2).random(shape)


def test_break_off_is_hidden_as_tails():
    stops = np.where(chance(ROWS) < 0.4, np.random.default_rng(3).integers(3, COLUMNS, ROWS), 99)
    missing = stops[:, None] <= PLACES
    hidden = hidden_in(dataset(noise(missing)))[:, 3:]
    after = (hidden | missing[:, 3:])[:, 1:][hidden[:, :-1]]
    assert after.mean() > 0.99
    np.testing.assert_allclose(
        hidden.sum(axis=0) / hidden.sum(), missing[:, 3:].sum(axis=0) / missing.sum(), atol=0.02
    )


@pytest.mark.parametrize("rates", [0.2, np.linspace(0.02, 0.8, ROWS)[:, None]])
def test_hidden_cells_have_as_much_of_their_rows_as_holes_have(rates):
    missing = chance(ROWS, COLUMNS) < rates
    hidden = hidden_in(dataset(noise(missing)))
    real = np.average((~missing).sum(axis=1), weights=missing.sum(axis=1))
    tried = np.average((~missing & ~hidden).sum(axis=1), weights=hidden.sum(axis=1))
    assert tried == pytest.approx(real, abs=0.8)


def test_follow_ups_that_are_blank_with_a_hole_are_hidden_with_it():
    holes = (chance(ROWS, 1) < 0.2) & (PLACES == 0)
    codes = noise(holes, 2)
    codes[codes[:, 0] != 1, 1:3] = -1
    hidden = hidden_in(dataset(codes, holes))
    assert hidden[hidden[:, 0] & (codes[:, 0] == 1), 1:3].all()
    assert codes[hidden[:, 0], 0].mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("share", [0, 0.1])
def test_tied_cells_are_hidden_together(share):
    missing = chance(ROWS, COLUMNS) < share
    hidden = hidden_in(dataset(noise(missing), ties=np.maximum(PLACES, 3)))
    some = hidden[:, :4].any(axis=1)
    assert (hidden | missing)[some, :4].all()
    assert 0.05 < some.mean() < 0.15


def test_a_nearly_empty_column_keeps_most_of_its_cells():
    missing = chance(ROWS, COLUMNS) < np.where(PLACES == 0, 0.98, 0.05)
    hidden = hidden_in(dataset(noise(missing)))
    assert 0 < hidden[:, 0].sum() <= 0.4 * (~missing[:, 0]).sum()
    assert hidden[:, 1:].sum() > 1000


def test_repeats_are_told_from_rows_that_agree_by_chance_or_by_a_rule():
    def found(codes):
        return repeats.find(codes, codes < 0, np.random.default_rng(0))

    missing = chance(ROWS, COLUMNS) < 0.15
    wide = noise(missing)
    kinds = found(np.vstack([wide, wide[:200]]))
    np.testing.assert_array_equal(kinds[ROWS:], kinds[:200])
    assert len(repeats.originals(kinds)) == ROWS
    assert found(noise(missing[:, :4], 3)) is None
    assert found(noise(np.arange(ROWS)[:, None] % 2 == PLACES // 4, 2)) is None
    towns = noise(np.zeros((100, COLUMNS), bool))[np.arange(ROWS) % 100]
    assert found(np.where((chance(ROWS, 1) < 0.3) & (PLACES > 7), -1, towns)) is None


def test_forms_are_the_columns_never_seen_together():
    side = np.arange(ROWS)[:, None] % 2
    ballot, blocks = noise(side + 1 == PLACES // 4), noise(side == PLACES // 6)
    forms = Forms.find(ballot)
    assert (forms.of_column[:4] == -1).all()
    np.testing.assert_array_equal(forms.apart[forms.of_column[5]], PLACES >= 8)
    assert count_untested(ballot, ballot < 0) == 0
    assert count_untested(blocks, blocks < 0) == (blocks < 0).sum()
    assert Forms.find(noise(chance(ROWS, COLUMNS) < 0.85)) is None


def scored(whole, missing, **options):
    """The model, and on the real holes its accuracy, log loss over frequencies' and coverage."""
    table = whole.mask(missing)
    model = catmc.Completer(n_jobs=1, **options).fit(table)
    rows, columns = np.nonzero(missing)
    found, truth = model.predictions(rows, table.columns[columns]), whole.to_numpy()[missing] - 1
    shares = table.apply(lambda column: column.value_counts(normalize=True)).sort_index().to_numpy()
    ratio = np.log(found.probability_of(truth)).mean() / np.log(shares[truth, columns]).mean()
    covered = found.in_set(0.9)[np.arange(len(truth)), truth]
    return model, (found.codes() == truth).mean(), ratio, pd.Series(covered).groupby(columns).mean()


def near_copies():
    whole = made.survey(ROWS, 6)
    copies = (6 - whole).mask(chance(ROWS, 6) < 0.15, 3).add_suffix("r")
    return whole.join(copies), np.tile(np.random.default_rng(4).random((ROWS, 6)) < 0.2, 2)


def repeated_rows():
    whole = made.survey(600, COLUMNS)
    return pd.concat([whole] * 2, ignore_index=True), np.tile(chance(600, COLUMNS) < 0.25, (2, 1))


def drop_out():
    rng = np.random.default_rng(0)
    walk = rng.normal(size=(ROWS, 1)) + 0.5 * rng.normal(size=(ROWS, COLUMNS)).cumsum(axis=1)
    whole = pd.DataFrame(1 + np.digitize(walk, [-1.5, -0.5, 0.5, 1.5])).add_prefix("wave")
    return whole, rng.geometric(0.07, (ROWS, 1)) <= PLACES


@pytest.mark.parametrize(
    ("case", "quick"),
    [(near_copies, False), (repeated_rows, False), (drop_out, False), (drop_out, True)],
)
def test_the_printed_accuracy_and_the_sets_hold_for_the_real_holes(case, quick):
    model, accuracy, ratio, coverage = scored(*case(), quick=quick)
    assert model.held_out_.accuracy == pytest.approx(accuracy, abs=0.05)
    assert coverage.mean() > 0.86
    assert ratio < 0.95


@pytest.mark.parametrize("quick", [False, True])
def test_blocks_never_seen_together_get_frequencies_and_a_warning(quick, tmp_path):
    whole, missing = made.survey(600, COLUMNS), np.arange(600)[:, None] % 2 == PLACES // 6
    model, _, ratio, _ = scored(whole, missing, quick=quick)
    assert ratio == pytest.approx(1, abs=0.002)
    assert model.held_out_.untested == missing.sum()
    assert [line[:35] for line in describe_fit(model)] == ["3,600 of the fills cannot be tested"]
    model.save(tmp_path / "model")
    cell = [0], ["q0"]
    np.testing.assert_allclose(
        catmc.load(tmp_path / "model").predict_proba(*cell), model.predict_proba(*cell), 1e-6
    )


def test_a_strong_core_lets_one_form_inform_the_other():
    whole, missing = made.survey(ROWS, COLUMNS), np.arange(ROWS)[:, None] % 2 + 1 == PLACES // 4
    model, _, ratio, _ = scored(whole, missing)
    assert model.held_out_.untested == 0
    assert ratio < 0.99 * scored(whole.iloc[:, :8], missing[:, :8])[2]


def test_sets_hold_in_a_hard_column_among_easy_ones():
    rng = np.random.default_rng(0)
    easy = np.where(
        rng.random((4000, 5)) < 0.1, rng.integers(1, 13, (4000, 5)), rng.integers(1, 13, (4000, 1))
    )
    whole = pd.DataFrame(np.column_stack([easy, rng.integers(1, 13, 4000)]))
    assert scored(whole, chance(4000, 6) < 0.2)[3].min() > 0.86


def test_the_blend_is_kept_for_a_sparse_table():
    kinds = np.random.default_rng(0).integers(1, 6, (30, 40))[np.arange(3000) % 30]
    losses = [scored(pd.DataFrame(kinds), chance(3000, 40) > seen)[2] for seen in (0.148, 0.152)]
    assert losses[0] < 0.5
    assert losses[0] == pytest.approx(losses[1], abs=0.03)
