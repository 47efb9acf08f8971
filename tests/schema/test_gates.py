"""Follow-ups stay blank where they were not asked, and other holes make no gate."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from catmc import InputError, complete
from catmc.schema import CellStatus, read_table, reread_table
from catmc.schema.accounts import accounts
from catmc.schema.blanks import Blanks
from catmc.schema.gates import gates_of


@pytest.fixture(params=["category", "number"])
def answers(request, rng):
    """A follow-up's answers, with 3% of plain holes."""
    values = rng.integers(1, 5, 300) if request.param == "category" else rng.normal(size=300)
    return pd.Series(values).mask(np.arange(300) % 33 == 0)


@pytest.mark.parametrize("place", [0, 5])
def test_a_gate_on_either_side(survey, answers, rng, holes, place):
    treated = rng.choice(["Yes", "No"], 300)
    table = survey.assign(dose=answers.where(treated == "Yes"))
    table.insert(place, "treated", treated)
    reading = read_table(table)
    assert reading.schema["dose"].skip_when == {"treated": ("No",)}
    np.testing.assert_array_equal(holes(reading, "dose"), answers.isna() & (treated == "Yes"))


@pytest.mark.parametrize(
    ("top", "asked", "condition"),
    [
        (80, "18 <= age", "< 18"),
        (80, "age <= 49", "> 49"),
        (80, "16 <= age <= 59", "< 16 or > 59"),
        (30, "age > 0", "<= 0"),
    ],
)
def test_a_threshold(survey, answers, rng, holes, top, asked, condition):
    table = survey.assign(age=rng.permutation(300) % top)
    asked = table.eval(asked)
    reading = read_table(table.assign(job=answers.where(asked)))
    assert reading.schema["job"].skip_when == {"age": condition}
    np.testing.assert_array_equal(holes(reading, "job"), answers.isna() & asked)


def test_a_few_entry_errors_do_not_hide_a_gate(survey, answers, holes):
    died = np.arange(300) % 4 == 0
    month = answers.where(died | np.isin(np.arange(300), [1, 2]))
    reading = read_table(survey.assign(died=died.astype(int), month=month))
    np.testing.assert_array_equal(holes(reading, "month"), answers.isna() & died)


@pytest.mark.parametrize("separator", [" ", ";", ", "])
def test_an_option_of_a_multi_select(survey, answers, rng, holes, separator):
    ticks = rng.random((300, 3)) < 0.5
    crops = [separator.join(np.array(["maize", "rice", "beans"])[row]) for row in ticks]
    reading = read_table(survey.assign(crops=crops, sacks=answers.where(ticks[:, 1])))
    assert reading.schema["crops"].kind == "multi-select"
    assert reading.schema["sacks"].skip_when == {"crops": "lacks rice"}
    np.testing.assert_array_equal(holes(reading, "sacks"), answers.isna() & ticks[:, 1])
    assert gates_of(reading.schema) == []
    with pytest.raises(InputError, match="lacks the fitted column 'crops'"):
        reread_table(survey.assign(sacks=answers), reading.schema)


def test_a_tick_box(survey, answers, rng, holes):
    ticked = rng.random(300) < 0.5
    table = survey.assign(car=np.where(ticked, "x", None), km=answers.where(ticked))
    np.testing.assert_array_equal(holes(read_table(table), "km"), answers.isna() & ticked)


def test_redcap_forms_and_events_need_no_evidence(read_file):
    reading = read_file(
        "record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,"
        "eyes,mood,drug,visit_complete\n"
        "1,start,,,blue,,,\n1,later,,,,good,,2\n1,later,drugs,1,,,zinc,\n1,later,drugs,2,,,iron,\n"
        "2,start,,,brown,,,\n2,later,,,,poor,,2\n2,later,drugs,1,,,zinc,\n"
        "3,start,,,blue,,,\n3,later,,,,good,,2\n4,start,,,,,,\n4,later,,,,,,0\n"
    ).with_empty_rows()
    assert {one.name: one.holes for one in accounts(reading) if one.holes} == {"eyes": 1, "mood": 1}


def test_a_follow_up_of_a_hole_is_undecided():
    table = pd.DataFrame(
        {
            "brand": [None, None, None, None, "a", "a", "b", "b"],
            "packs": [None, None, None, None, 1, 1, 2, 2],
            "smokes": ["no", None, "Refused", "yes", "yes", "yes", "yes", "yes"],
        }
    )
    schema = {"packs": {"skip_when": {"smokes": ["no"]}}, "brand": {"skip_when": {"packs": "< 2"}}}
    reading = read_table(table, schema)
    closed, undecided, hole = CellStatus.FOLLOW_UP, CellStatus.UNDECIDED, CellStatus.HOLE
    assert reading.states[:2, :4].tolist() == [
        [closed, undecided, closed, undecided],
        [closed, undecided, closed, hole],
    ]
    found = [(*one[:2], one.closes(np.array([0, 1])).tolist()) for one in gates_of(reading.schema)]
    assert found == [(1, 0, [True, False]), (2, 1, [True, False])]
    fixed = read_table(table, schema | {"smokes": {"fill": False}})
    assert fixed.states[1, 1] == closed


@pytest.mark.parametrize(
    ("gate", "condition", "closed"),
    [
        ("age", "< 16", [0]),
        ("age", ">=40", [2, 3]),
        ("age", "== 16 or > 60", [1, 3]),
        ("age", [40], [2]),
        ("often", "<= Rarely", [0, 1]),
        ("often", "!= Never", [1, 2, 3]),
    ],
)
def test_stated_comparisons(gate, condition, closed):
    table = pd.DataFrame(
        {"age": [9, 16, 40, 70], "often": ["Never", "Rarely", "Often", "Always"], "q": None}
    )
    schema = {"age": "numeric", "q": {"categories": [1, 2], "skip_when": {gate: condition}}}
    assert np.flatnonzero(~read_table(table, schema).holes[:, 1]).tolist() == closed


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"age": "16"}, "Give a list"),
        ({"age": "< young"}, "compared with numbers"),
        ({"pet": "< dog"}, "no order"),
        ({"pet": "lacks dog"}, "only a multi-select"),
        ({"q": [1]}, "not another column"),
    ],
)
def test_a_wrong_condition(condition, message):
    table = pd.DataFrame({"age": [9, 70] * 2, "pet": ["cat", "dog"] * 2, "q": [1, 1, 2, None]})
    with pytest.raises(InputError, match=message):
        read_table(table, {"q": {"skip_when": condition}})


@pytest.mark.parametrize(("marker", "missing"), [("?", []), ("-7", [-7])])
def test_an_explicit_hole_was_asked(survey, read_file, holes, marker, missing):
    kind = np.arange(300) % 2
    table = survey.assign(kind=kind, depth=np.where(kind, np.arange(300) % 3, marker))
    assert holes(read_file(table, missing=missing), "depth").sum() == 150


@pytest.mark.parametrize(("name", "forms"), [("Booklet", 2), ("form_no", 3), ("v7", 3)])
def test_planned_holes_are_filled(rng, name, forms):
    form = rng.permutation(300) % forms
    items = pd.DataFrame(rng.integers(0, 2, (300, 6))).add_prefix("item")
    table = items.mask(np.arange(6) % forms == form[:, None])
    table.insert(0, name, form + 1)
    assert read_table(table).holes.sum() == table.isna().sum().sum()


def test_branches_are_no_booklets(rng):
    mode = rng.permutation(300) % 3
    table = pd.DataFrame(rng.integers(0, 2, (300, 3))).where(np.arange(3) == mode[:, None])
    table.insert(0, "mode", mode + 1)
    assert not read_table(table).holes.any()


def test_a_flag_of_missingness_is_no_gate(survey, answers, holes):
    lost = np.arange(300) % 5 == 0
    table = survey.assign(dropout=lost.astype(int), outcome=answers.mask(lost))
    np.testing.assert_array_equal(holes(read_table(table), "outcome"), table["outcome"].isna())


@pytest.mark.parametrize(
    ("label", "filled"), [("Don't know", 29), ("Weiß nicht", 29), ("No answer", 1)]
)
def test_only_a_code_for_no_answer_makes_blanks_unasked(survey, read_file, holes, label, filled):
    table = survey.assign(trust=[9, *[None] * 29, *[1, 2, 3] * 90]).fillna({"q0": 1})
    spss = {"variable_value_labels": {"trust": {9: label}}, "missing_ranges": {"trust": [9]}}
    assert holes(read_file(table, **spss), "trust").sum() == filled


def test_a_booklet_overrules_a_code_for_no_answer(read_file, holes):
    form = np.arange(120) % 2
    table = pd.DataFrame({"booklet": form, "item": np.where(form, np.arange(120) % 3, np.nan)})
    table.loc[1, "item"] = 9
    assert holes(read_file(table, missing_ranges={"item": [9]}), "item").sum() == 61


@pytest.mark.parametrize("seed", range(12))
def test_holes_that_depend_on_other_columns_make_no_gate(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([40, 300, 3000]))
    scores = rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 8))
    table = pd.DataFrame(scores.round(2)).add_prefix("x")
    table[["x1", "x3"]] = (table[["x1", "x3"]] > 0).astype(int)
    table[["x2", "x4"]] = table[["x2", "x4"]].round().clip(-2, 2)
    chance = special.expit(1.5 * np.roll(scores, 1, axis=1) - 1)
    reading = read_table(table.mask(rng.random(scores.shape) < chance))
    assert not any(spec.skip_when for spec in reading.schema.columns.values())


def test_the_chance_bounds_the_hypergeometric_tail():
    answers = np.arange(6)
    bound = Blanks(np.zeros((1, 200), bool)).log_chance(50, answers, 90, 200)
    exact = stats.hypergeom.logcdf(answers, 200, 110, 50)
    assert bound[0] == pytest.approx(exact[0])
    assert ((exact[1:] < bound[1:]) & (bound[1:] < exact[1:] + 2)).all()


@pytest.mark.parametrize("gates", [2, 4])
@pytest.mark.parametrize("answers", [["mild", "bad", "awful"], np.arange(1, 400) / 4])
def test_a_question_asked_after_any_yes_is_not_invented_for_those_who_said_none(gates, answers):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.choice(["Yes", "No"], (400, gates), p=[0.25, 0.75]), columns=list("abcd")[:gates]
    )
    asked = (table == "Yes").any(axis=1)
    table["how"] = pd.Series(rng.choice(answers, 400)).where(asked & (rng.random(400) > 0.05))
    table["other"] = pd.Series(rng.choice(list("xyz"), 400)).mask(rng.random(400) < 0.3)
    filled = complete(table, quick=True)
    assert filled.how[~asked].isna().all()
    assert filled.other.notna().all()
