"""Columns and rows whose blanks nobody else's answers can fill."""

import numpy as np
import pandas as pd
import pytest

from catmc.schema import Schema, read_table, reread_table


def cycled(values, blanks=30):
    return [*(values[n % len(values)] for n in range(300 - blanks)), *[None] * blanks]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Sport [Other]", cycled(["Judo", "Polo", "Judo"], 280)),
        ("Q4_7_TEXT", cycled(["Judo", "Polo"], 250)),
        ("sport_sonstiges", cycled(["Judo", "Polo"], 250)),
        ("Further comments", cycled(["none", "no thanks", "none", "good luck"], 200)),
        ("Avez-vous des remarques ?", cycled(["merci", "rien"], 200)),
        ("How can we reach you?", cycled(["<redacted>"], 150)),
        ("Interviewer", cycled(["Okoro", "Lindqvist", "Haddad"])),
        ("a", cycled(["Anna", "Peter", "Marco", "Zed", "Emma", "Ottoline", "Luis"], 260)),
        ("a", cycled([f(f"Name{c}") for c in "abcdefghijklmnopqrstuvw" for f in (str, str.upper)])),
    ],
)
def test_what_people_typed(survey, name, cells):
    spec = read_table(survey.assign(**{name: cells})).schema[name]
    assert spec.kind == "text"
    assert spec.why["kind"]


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("Any comments?", ["Yes", "No"]),
        ("Which contact do you prefer?", ["Phone", "E-mail"]),
        ("How often? [Other]", ["Never", "Sometimes", "Often"]),
        ("Feedback type", ["Praise", "Complaint"]),
        ("Country name", ["Chad", "Peru", "Fiji"]),
        ("Candidate", ["Anna Berg", "Peter Holm", "Emma Lund", "Paul Dahl", "Mary Ek", "Tom Ask"]),
        ("Status", ["Single", "Married"]),
        ("start", ["early", "late"]),
    ],
)
def test_questions_that_resemble_them(survey, holes, name, levels):
    assert holes(read_table(survey.assign(**{name: cycled(levels)})), name).sum() == 30


def test_a_write_in_is_known_by_the_answer_before_it(survey):
    job = np.array(["Cook", "Clerk", "Cook", "Clerk", "Other"] * 60)
    which = pd.Series(cycled(["Diver", "Potter", "Vet"])).where(job == "Other")
    assert read_table(survey.assign(job=job, v9=which)).schema["v9"].kind == "text"


@pytest.mark.parametrize(
    "names",
    [
        ["Duration (in seconds)", "Progress", "Finished", "LocationLatitude", "Q1_Page Submit"],
        ["lastpage", "startlanguage", "seed", "interviewtime", "groupTime12", "G01Q02Time"],
        ["_submitted_by", "_status", "_index", "_gps_altitude", "__version__"],
        ["redcap_repeat_instance", "intake_complete"],
    ],
)
def test_an_exports_own_columns(survey, rng, names):
    cells = [cycled(rng.integers(1, 3 + 500 * (n % 2), 100)) for n in range(len(names))]
    reading = read_table(survey.assign(**dict(zip(names, cells, strict=True))))
    assert reading.schema.variables == list(survey.columns)
    assert read_table(survey.assign(**{names[0]: cells[0]}), {names[0]: "ordinal"}).holes[-1, -1]


@pytest.mark.parametrize(
    ("name", "mean", "filled"),
    [
        ("pweight", 900, False),
        ("WTSSALL", 1, False),
        ("wgt", 40, False),
        ("Survey weight", 40, False),
        ("weight", 1, False),
        ("latitude", 50, False),
        ("weight", 70, True),
        ("birth_weight", 3.4, True),
        ("wt82", 70, True),
    ],
)
def test_weights_and_coordinates(survey, rng, holes, name, mean, filled):
    table = survey.assign(**{name: cycled(rng.uniform(0.5, 1.5, 300) * mean)})
    assert holes(read_table(table), name).any() == filled
    overruled = read_table(table, {name: {"fill": True}})
    assert (overruled.schema[name].kind, holes(overruled, name).sum()) == ("numeric", 30)


def test_wgt_beside_hgt_is_a_body(survey, rng):
    table = survey.assign(hgt=rng.normal(170, 9, 300), wgt=rng.normal(70, 9, 300))
    assert read_table(table).schema["wgt"].fill


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("school", range(1200, 1900, 14), "id"),
        ("school", range(23), "numeric"),
        ("state", range(1, 51), "nominal?"),
    ],
)
def test_numbers_that_are_codes(survey, name, values, kind):
    assert read_table(survey.assign(**{name: cycled(values)})).schema[name].kind == kind


@pytest.mark.parametrize(
    "values", [["red", "blue"], [1.7, 2.9, 30.1, 4.4, 9.3, 12.2, 0.4, 7.7, 8.1, 5.2]]
)
def test_a_column_with_almost_no_answers(survey, holes, values):
    table = survey.assign(rare=pd.Series(cycled(values, 290)).sample(frac=1, random_state=0).values)
    assert not holes(read_table(table), "rare").any()
    assert holes(read_table(table, {"rare": {"fill": True}}), "rare").sum() == 290


def test_a_sparse_matrix_keeps_its_rare_columns(rng):
    seen = rng.random((300, 60)) < np.geomspace(0.02, 0.5, 60)
    table = pd.DataFrame(rng.integers(1, 6, (300, 60))).where(seen).add_prefix("film")
    assert read_table(table).holes.sum() == (~seen).sum()


def test_rows_without_any_answer(survey, rng, read_file):
    table = survey.assign(age=rng.normal(40, 9, 300), pweight=rng.random(300))
    table.iloc[:7, :5] = None
    every = read_table(table)
    assert every.holes[:7].all()
    reading = read_file(table)
    assert reading.empty_rows.tolist() == list(range(7))
    assert not reading.holes[:7].any()
    assert not reading.numeric_holes.any()
    old_model = Schema(reading.schema.columns)
    for filling in (
        reading.with_empty_rows(),
        read_file(table, Schema(fill_empty_rows=True)),
        reread_table(reading.frame, old_model),
    ):
        np.testing.assert_array_equal(filling.holes, every.holes)
        assert filling.numeric_holes.sum() == 7
