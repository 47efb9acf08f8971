"""Every method, on every kind of input, answers every kind of question in the same way."""

import made
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import catmc
from catmc import Completer, ConvexCompleter, Imputer, InputError, Observations

WORDS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
LABELS = {
    "ordinal": [1, 2, 3, 4, 5],
    "text": WORDS,
    "nominal": ["fig", "kiwi", "lime", "pear", "yam"],
}
METHODS = {"blend": Completer, "factors": lambda: Completer(quick=True), "convex": ConvexCompleter}
ROWS, FITTED, WIDTH = 150, 140, 8
WHOLE = made.survey(ROWS, WIDTH).set_axis(range(WIDTH), axis=1)
HIDDEN = np.random.default_rng(5).random(WHOLE.shape) < 0.25
FORMS = [(form, kind) for form in ("frame", "array", "long") for kind in LABELS]
FORMS.append(("sparse", "ordinal"))


def given(form, kind, rows):
    """These rows of the table, in one form. A form without ids takes them by position."""
    table = WHOLE.map(lambda answer: LABELS[kind][answer - 1]).mask(HIDDEN)
    if form == "frame":
        return table.iloc[rows]
    if form == "array":
        return table.where(table.index.to_series().isin(rows), axis=0).to_numpy()[: rows.stop]
    lines = (
        table.iloc[rows].stack().dropna().rename_axis(["row", "column"]).reset_index(name="value")
    )
    if form == "long":
        return Observations.from_long(lines)
    return scipy.sparse.coo_array((lines.value, (lines.row, lines.column)), (rows.stop, WIDTH))


def holes(kind, rows):
    own, columns = np.nonzero(HIDDEN[rows])
    own += rows.start
    return own, columns, np.array(LABELS[kind], object)[WHOLE.to_numpy()[own, columns] - 1]


def check_answers(model, kind, rows):
    own, columns, truth = holes(kind, rows)
    probabilities, labels = model.predict_proba(own, columns), model.categories(0)
    assert sorted(labels) == sorted(LABELS[kind])
    assert kind == "nominal" or labels == LABELS[kind]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert model.predict(own, columns).tolist() == [labels[k] for k in probabilities.argmax(axis=1)]
    assert -np.log(made.chances_of(model, own, columns.tolist(), truth)).mean() < np.log(5)
    return probabilities


@pytest.mark.parametrize(("form", "kind"), FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_every_operation(method, form, kind, tmp_path, client):
    old, new = range(FITTED), range(FITTED, ROWS)
    model = METHODS[method]().fit(given(form, kind, old))
    probabilities = check_answers(model, kind, old)
    rows, columns, truth = holes(kind, old)

    sets = model.predict_set(rows, columns)
    assert np.mean([label in inside for label, inside in zip(truth, sets, strict=True)]) > 0.78
    if kind == "nominal":
        with pytest.raises(InputError, match="no order"):
            model.top(2)
    else:
        best = model.top(2).to_pandas()
        assert HIDDEN[best.row, best.column].all()
        assert len(best) == HIDDEN[old].sum(axis=1).clip(max=2).sum()

    model.save(tmp_path / "model")
    loaded = catmc.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(rows, columns), probabilities)
    assert loaded.predict_set(rows, columns) == sets
    some = rows < 9
    part = catmc.load(tmp_path / "model", rows=range(9))
    np.testing.assert_allclose(
        part.predict_proba(rows[some], columns[some]), probabilities[some], atol=1e-6
    )

    if method != "convex":
        import dask.dataframe as dd

        cells = dd.from_pandas(pd.DataFrame({"row": rows, "column": columns}), npartitions=2)
        found = model.predict_frame(cells).compute().sort_values(["row", "column"])
        np.testing.assert_allclose(found.filter(like="p("), probabilities, atol=1e-6)
        if kind != "nominal":
            lists = model.top_frame(2).compute().reset_index(drop=True)
            pd.testing.assert_frame_equal(lists, best, check_dtype=False)

    for grown in (model.fold_in(given(form, kind, new)), loaded.update(given(form, kind, new))):
        assert len(grown.observations_) == (~HIDDEN).sum()
        check_answers(grown, kind, range(ROWS))
    np.testing.assert_allclose(model.predict_proba(rows, columns), probabilities, atol=0.3)


def random_table(rng):
    rows, columns = rng.choice([3, 8, 20, 60, 150]), rng.integers(1, 7)
    trait = rng.normal(size=rows)
    shared = ["nie", "selten", "hin und wieder", "oft", "fast immer"][: rng.integers(3, 6)]
    table = {}
    for column in range(columns):
        score = rng.choice([0, 1, 2]) * trait + rng.normal(size=rows)
        labels = [shared, shared, [0, 1], [1, 2, 3, 4, 5], list("abcdefg"), ["same"], None][
            rng.integers(7) if column > 2 or rng.random() < 0.5 else 0
        ]
        codes = (
            None
            if labels is None
            else np.digitize(score, np.linspace(-2, 2, len(labels) + 1)[1:-1])
        )
        values = pd.Series(score.round(2) if labels is None else np.array(labels)[codes])
        table[f"c{column}"] = values.mask(rng.random(rows) < rng.choice([0, 0.1, 0.5, 0.9]))
    return pd.DataFrame(table)


@pytest.mark.parametrize("block", range(10))
def test_small_random_tables_are_filled_with_values_that_they_could_hold(block):
    fitted = 0
    for seed in range(30 * block, 30 * block + 30):
        table = random_table(np.random.default_rng(seed))
        try:
            filled = catmc.complete(table, "convex" if seed % 10 == 9 else "auto", n_jobs=1)
        except InputError as error:
            assert "no observed cells" in str(error), seed
            continue
        fitted += 1
        pd.testing.assert_frame_equal(filled.where(table.notna()), table, check_dtype=False)
        known = set(table.stack().dropna())
        assert all(one in known for one in filled.stack().dropna() if isinstance(one, str)), seed
    assert fitted > 20


def test_fitted_rows_keep_their_features_in_any_table():
    rng = np.random.default_rng(0)
    side = rng.integers(0, 2, 400)
    answers = pd.DataFrame(np.where(rng.random((400, 4)) < 0.9, side[:, None], 1 - side[:, None]))
    table = answers.astype(float).where(pd.Series(np.arange(400) >= 60), axis=0)
    model = Completer().fit(table, row_features=side[:, None])
    for rows in (slice(None), slice(-1), slice(10, 200)):
        filled = model.transform(table[rows]).loc[10:59]
        assert (filled.to_numpy() == side[10:60, None]).mean() > 0.95
    others = (1 - table).fillna({0: 1})  # other people, under the same ids
    assert model.transform(others)[:60].nunique().max() == 1


def test_long_frames_are_read_as_long_files_are():
    lines = pd.DataFrame({"row": range(6), "column": 0, "value": [*WORDS[::-1], "N/A"]})
    observations = Observations.from_long(lines)
    assert (observations.scales[0].labels, len(observations)) == (tuple(WORDS), 5)
    assert observations.scales[0].ordered


def test_new_lines_are_read_by_the_fitted_scale():
    model = Completer().fit(made.long(made.ratings(levels=10)))
    alone = pd.DataFrame({"user": 999, "item": range(13), "rating": [1, 2] * 6 + [9]})
    assert len(made.long(alone)) == 12  # on its own, the 9 looks like a code
    assert len(model.fold_in(made.long(alone)).observations_) == 6013


def test_the_imputer_honours_a_mask():
    masked = np.ma.MaskedArray(np.where(HIDDEN, 3, WHOLE), HIDDEN)
    filled = Imputer().fit_transform(masked)
    np.testing.assert_array_equal(filled, Imputer().fit_transform(WHOLE.mask(HIDDEN).to_numpy()))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_seeds_a_fit(make):
    table = WHOLE.mask(HIDDEN)
    assert catmc.complete(table, random_state=make(1)).equals(
        catmc.complete(table, random_state=make(1))
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: Completer(random_state=-1).fit(WHOLE),
        lambda: Completer(max_rank=2.5).fit(WHOLE),
        lambda: Completer(quick=True).fit(WHOLE).top(2.5),
    ],
)
def test_a_number_that_is_not_whole_or_is_negative_is_refused(call):
    with pytest.raises(InputError, match="whole number"):
        call()


def test_a_table_that_looks_long_gets_a_hint():
    lines = made.ratings().drop(columns="score")
    with pytest.raises(InputError, match="from_long\\(table, 'user', 'item', 'rating'\\)"):
        Completer().fit(lines)
