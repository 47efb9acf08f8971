"""Kinds of column, and the rules that look across columns."""

import datetime

import numpy as np
import pandas as pd
import pytest

from catmc.schema import read_table, reread_table, survey_table
from catmc.schema.accounts import accounts


def with_holes(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def likert(rows, columns, levels=5, seed=0):
    cells = np.random.default_rng(seed).integers(1, levels + 1, (rows, columns))
    return pd.DataFrame(cells).add_prefix("q")


@pytest.mark.parametrize("rows", [3, 5, 12, 300])
@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("id", lambda n: n + 1, "id"),
        ("RespondentID", lambda n: 7 * n % 307, "id"),
        ("a", lambda n: f"{n + 120:05}", "id"),
        ("a", lambda n: 1001 + n, "id"),
        ("a", lambda n: f"P{n:03}", "id"),
        ("a", lambda n: f"user{n % 2}@example.org", "id"),
        ("a", lambda n: f"2024-03-{n % 2 + 1:02}", "date"),
        ("a", lambda n: f"{n % 2 + 1}/3/2024 10:30", "date"),
        ("StartDate", lambda n: 45352 + n % 2, "date"),
        ("a", lambda n: f"March {n % 2 + 1}, 2024", "date"),
        ("a", lambda n: datetime.date(2024, 3, n % 2 + 1), "date"),
        ("a", lambda n: f"The bus on route {n} was late again", "text"),
        ("a", lambda n: ["tea; milk", "milk", "tea", "tea; milk; jam"][n % 4], "multi-select"),
        ("a", lambda n: ["tea, milk", "milk", "milk, jam"][n % 3], "multi-select"),
        ("a", lambda n: ["1,3", "3", "1", "1,2,3"][n % 4], "multi-select"),
    ],
)
def test_never_filled_however_few_the_rows(name, make, kind, rows):
    table = pd.DataFrame({name: [*map(make, range(rows)), None], "q": [*"xy" * rows][: rows + 1]})
    reading = read_table(table)
    assert reading.schema[name].kind == kind
    assert not reading.holes.any()


@pytest.mark.parametrize(
    "levels",
    [
        ["No, not at all", "Yes, a little", "Yes, a lot"],
        ["Good", "So, so", "Bad"],
        ["Austin, TX", "Dallas, TX", "Austin, MN"],
        ["0|0", "0|1", "1|0", "1|1"],
        ["0/0", "0/1", "1/1"],
        ["1-3", "4-6", "10-12"],
        ["1,5", "2", "2,5", "1"],
        ["The arm rests should be shared", "The person in the middle gets both"],
        [f"occupation {n}" for n in range(400)],
    ],
)
def test_categories_that_resemble_other_kinds(levels):
    spec = read_table(pd.DataFrame({"a": levels * 3})).schema["a"]
    assert len(spec.categories) == len(levels)


@pytest.mark.parametrize(("rows", "columns", "levels"), [(3, 3, 5), (6, 200, 10), (12, 300, 20)])
def test_small_rating_matrices_keep_every_hole(rows, columns, levels):
    table = with_holes(likert(rows, columns, levels), 0.15).dropna(axis=1, how="all")
    assert read_table(table.to_numpy()).holes.sum() == table.isna().sum().sum()


def test_twenty_numbers_are_a_scale_and_more_are_not():
    ages = np.arange(630) % 21 + 20.0
    ages[:2] = np.nan, 999
    reading = read_table(pd.DataFrame({"scale": np.arange(630) % 20, "age": ages}))
    assert [spec.kind for spec in reading.schema.columns.values()] == ["ordinal?", "numeric"]
    np.testing.assert_array_equal(reading.numeric[:, 0], np.where(ages == 999, np.nan, ages))


@pytest.mark.parametrize("rows", [50, 8000])
def test_numbers_given_as_text(rows):
    amounts = np.random.default_rng(0).permutation(rows) * 1.25 + 1000
    text = [f"{one:,.2f} €".translate(str.maketrans(",.", ".,")) for one in amounts]
    reading = survey_table(pd.DataFrame({"amount": [*text, "NA"]}))
    np.testing.assert_array_equal(reading.numeric[:, 0], [*amounts, np.nan])
    assert next(accounts(reading)).holes == 1


def test_columns_on_one_scale_share_it():
    table = likert(400, 6)
    table["q2"] = table["q2"].clip(upper=4)
    table["sex"], table["degree"] = table["q0"] % 2 + 1, table["q1"] % 3 + 1
    scales = [read_table(table).schema[name].categories for name in ("q2", "sex", "degree")]
    assert scales == [(1, 2, 3, 4, 5), (1, 2), (1, 2, 3)]


def test_a_sparse_matrix_of_ratings_has_one_scale():
    table = likert(300, 400).mask(
        np.random.default_rng(1).random((300, 400)) > np.geomspace(0.01, 0.5, 400)
    )
    assert [scale.labels for scale in read_table(table).observations.scales] == [(1, 2, 3, 4, 5)]


def test_a_level_from_another_column_is_spelled_as_it_is_there():
    both = ["Agree", "Neutral", "Disagree", "Strongly agree"] * 30
    table = pd.DataFrame({"a": both, "b": both, "c": [*both[:3] * 39, "agree", "agree", None]})
    filled = read_table(table).filled(np.array([119]), np.array([2]), np.array([3]))
    assert filled["c"].iloc[-1] == "Strongly agree"


@pytest.mark.parametrize("tick", ["x", 1, "Yes", "Checked", "Apples"])
def test_tick_boxes(tick):
    table = likert(200, 4)
    ticked = np.random.default_rng(1).random(200) < 0.5
    table["Fruit: Apples"] = pd.Series([tick] * 200).where(ticked)
    reading = read_table(with_holes(table.iloc[:, :4], 0.1).join(table.iloc[:, 4:]))
    assert reading.schema["Fruit: Apples"].kind == "tick-box"
    np.testing.assert_array_equal(reading.numeric[:, 0], ticked)


def test_a_run_of_options_is_tick_boxes_and_a_run_of_constants_is_not():
    rest = with_holes(likert(200, 4), 0.1)
    lone = pd.DataFrame({"Which?": ["Apples"] * 200, "Unnamed: 5": "Pears"})
    for share, kind in [(0.6, "tick-box"), (0.1, "nominal?")]:
        assert read_table(rest.join(with_holes(lone, share))).schema["Which?"].kind == kind


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("labels", [[0, 1], ["n", "y"], ["nay", "yea"]])
def test_random_holes_are_neither_ticks_nor_follow_ups(seed, labels):
    rng = np.random.default_rng(seed)
    votes = rng.random((100, 300)) < rng.beta(1, 0.3, 300)  # many are unanimous, or nearly
    table = with_holes(pd.DataFrame(np.array(labels, object)[votes.astype(int)]), 0.25, seed)
    assert read_table(table).holes.sum() == table.isna().sum().sum()


def test_a_follow_up_stays_blank_only_where_it_was_not_asked():
    table = with_holes(likert(300, 4), 0.15)
    smokes = np.random.default_rng(2).choice(["Yes", "No"], 300)
    table.insert(0, "smokes", smokes)
    table.loc[smokes == "No", "q2"] = np.nan
    reading = read_table(table)
    assert reading.schema["q2"].skip_when == {"smokes": ("No",)}
    np.testing.assert_array_equal(reading.holes[:, 3], table["q2"].isna() & (smokes == "Yes"))
    one = table[smokes == "No"][:1]
    assert not reread_table(one, reading.schema).holes[0, 3]
    overruled = read_table(table, {"q2": {"skip_when": {}}})
    np.testing.assert_array_equal(overruled.holes[:, 3], table["q2"].isna())


def test_a_follow_up_needs_more_than_chance():
    table = pd.DataFrame({"gate": ["No"] * 5 + ["Yes"] * 25, "q": [None] * 20 + [1, 2] * 5})
    assert read_table(table).holes.sum() == 20
