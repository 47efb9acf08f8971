"""Columns as other people's files have them: other wording, languages and codes."""

import numpy as np
import pandas as pd
import pytest

import catmc
from catmc.schema import Schema, read_table, words
from catmc.schema.toml import to_toml


def spec_of(survey, values, name="x", blanks=20):
    cells = [values[n % len(values)] for n in range(300 - blanks)] + [None] * blanks
    return read_table(survey.assign(**{name: cells})).schema[name]


@pytest.mark.parametrize("name", ["kind", "columns", "fill", "groups"])
def test_a_written_schema_opens_whatever_the_names(survey, tmp_path, name):
    schema = read_table(survey.rename(columns={"q0": name})).schema
    (tmp_path / "s.toml").write_text(to_toml(schema))
    assert Schema.read(tmp_path / "s.toml")[name].categories == (1, 2, 3, 4, 5)
    assert Schema.of({name: {"kind": "nominal"}})[name].kind == "nominal"


@pytest.mark.parametrize(
    "scale",
    [
        "Disagree strongly|Disagree|Neutral; no opinion|Agree|Agree strongly",
        "Not at all|To a small extent|To some extent|To a great extent",
        "No pain|Mild pain|Moderate pain|Severe pain",
        "Never true|Rarely true|Sometimes true|Often true",
        "Lower class|Working class|Middle class|Upper class",
        "Not like me at all|Not like me|Somewhat like me|Very much like me",
        "Decreased a lot|Decreased a little|Stayed the same|Increased a little",
        "Never|Monthly or less|2-4 times a month|2-3 times a week|Every day",
        "Less than a year|1 to 3 years|4 to 10 years|Over 10 years",
        "Rarely or never|Sometimes|Often|Always or almost always",
        "Trifft gar nicht zu|Trifft eher nicht zu|Trifft teilweise zu|Trifft voll zu",
        "Non, pas du tout|Non, plutôt pas|Oui, plutôt|Oui, tout à fait",
        "Zeer ontevreden|Ontevreden|Niet tevreden, niet ontevreden|Tevreden",
        "Mucho peor|Peor|Igual|Mejor",
        "Poor 1|2|3|4|Excellent 5",
        "c. Never|b. Rarely|a. Often",
        "★|★★|★★★",
        "-|trace|1+|2+|3+",
    ],
)
def test_scales(survey, scale):
    spec = spec_of(survey, scale.split("|")[::-1])
    assert spec.ordered
    assert "|".join(spec.categories) == scale


@pytest.mark.parametrize(
    "reason",
    ["Would rather not say", "Not known", "(Missing)", "[VOL] Don't know", "Vous ne savez pas"],
)
def test_non_answers(survey, reason):
    spec = spec_of(survey, ["Bus", "Tram", reason])
    assert (spec.categories, spec.skip) == (("Bus", "Tram"), (reason,))


@pytest.mark.parametrize(
    "outcomes",
    [
        ("Approved", "Declined"),
        ("Accepted", "Refused"),
        ("Not reported", "Reported"),
        ("Known", "Unknown"),
        ("bekannt", "unbekannt"),
    ],
)
def test_a_non_answer_beside_its_counterpart_is_an_outcome(survey, read_file, outcomes):
    assert set(spec_of(survey, outcomes).categories) == set(outcomes)
    coded = survey.assign(x=np.arange(300) % 2)
    reading = read_file(coded, variable_value_labels={"x": dict(enumerate(outcomes))})
    assert reading.schema["x"].categories == (0, 1)


def test_a_database_null_is_a_hole(survey, holes):
    cells = ["a", "b", "\\N", "(null)", "<NULL>"] * 60
    assert holes(read_table(survey.assign(x=cells)), "x").sum() == 180


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2] * 8 + [7, 9], (7, 9)),
        ([1, 2] * 8 + [7], (7,)),
        ([0, 1] * 8 + [8], (8,)),
        ([-9, -1, 1, 2, 3, 4, 5], (-9, -1)),
        ([-9, -8, -2, -1, *range(11)], (-9, -8, -2, -1)),
        ([-8, -1, 1, 2], (-8, -1)),
        ([-9, -2, -1, 0, 1, 2], (-9,)),
        ([-9, -1, 0, 1], (-9,)),
        ([-8, *range(-2, 30)], ()),  # temperatures
        ([-9, -3, -1, 0, 2, 4, 7, 8], ()),
        (range(-9, 15), ()),
        ([0, 1, 2, 3] * 4 + [7], ()),  # days a week
        ([150.5 + n for n in range(40)] + [999.9], (999.9,)),
        ([1.25 + n / 10 for n in range(40)] + [-9.99], (-9.99,)),
        ([19.99 + 2 * n for n in range(40)] + [99.99], ()),  # a price
    ],
)
def test_codes(survey, values, codes):
    assert spec_of(survey, values).skip == codes


@pytest.mark.parametrize(
    ("name", "first", "step", "kind"),
    [
        ("PLZ", 10115, 700, "id"),
        ("Telefon", 612345, 17, "id"),
        ("account_no", 10000, 913, "id"),
        ("Kundennummer", 4000, 31, "id"),
        ("x", 7012345001, 9173, "id"),
        ("visit number", 1, 1, "numeric"),
        ("budget", 10_000_000, 500_000, "numeric"),
        ("mobile data", 200, 37, "numeric"),
    ],
)
def test_numbers_that_are_labels(survey, name, first, step, kind):
    assert spec_of(survey, range(first, first + 60 * step, step), name).kind == kind


@pytest.mark.parametrize(
    "dates",
    [
        ["3 de enero de 2020", "4 de abril de 2021"],
        ["März 2020"],
        [201900 + 100 * (n // 12) + n % 12 + 1 for n in range(30)],
    ],
)
def test_dates_in_other_forms(survey, dates):
    assert spec_of(survey, dates).kind == "date"


@pytest.mark.parametrize(
    ("name", "values", "typed"),
    [
        ("Why?", ["Lower fares", "more buses", "nothing", "Wifi", "ok", "later trains"], True),
        ("If other, which?", ["Judo"] * 39 + ["Polo"] * 10 + ["Chess"], True),
        ("q7other", ["Judo"] * 39 + ["Polo"] * 10 + ["Chess"], True),
        ("Q7_oth", ["Judo"] * 39 + ["Polo"] * 10 + ["Chess"], True),
        ("mother", ["Judo"] * 39 + ["Polo"] * 10 + ["Chess"], False),
        ("Why?", ["Lower fares", "More buses", "Wifi", "iPhone app", "eTickets", "Seats"], False),
    ],
)
def test_typed_answers_that_repeat(survey, name, values, typed):
    assert (spec_of(survey, values, name, blanks=250).kind == "text") == typed


def test_several_rare_answers_close_a_follow_up(survey, rng, holes):
    idle = ["Retired", "Student", "Carer", "Seeking", "Ill"]
    status = rng.choice(["Employed", "Owner", *idle], 300, p=[0.7, 0.15, *[0.03] * 5])
    working = ~np.isin(status, idle)
    hours = pd.Series(rng.integers(5, 60, 300)).where(working & (np.arange(300) % 30 > 0))
    reading = read_table(survey.assign(status=status, pet=np.arange(300) % 3, hours=hours))
    np.testing.assert_array_equal(holes(reading, "hours"), working & hours.isna())


def test_a_follow_up_without_holes_settles_its_gate(survey, rng):
    works = rng.choice(["Yes", "No"], 300)
    hours = np.where(works == "Yes", rng.integers(5, 60, 300), -9)
    table = survey.assign(works=pd.Series(works).mask(np.arange(300) % 10 == 0), hours=hours)
    assert (catmc.complete(table)["works"][hours > 0] == "Yes").all()


def test_a_threshold_among_the_rows_that_another_gate_opens(survey, rng, holes):
    table = survey.assign(sex=rng.choice(["M", "F"], 300), age=rng.permutation(300) % 60 + 8)
    asked = table.eval("sex == 'F' and 15 <= age <= 49")
    table["pregnant"] = pd.Series(rng.choice(["Yes", "No"], 300)).where(asked)
    table.loc[np.flatnonzero(asked)[:3], "pregnant"] = None
    assert np.flatnonzero(holes(read_table(table), "pregnant")).tolist() == [
        *np.flatnonzero(asked)[:3]
    ]


@pytest.mark.parametrize(("name", "filled"), [("date_of_death", 2), ("visit_2_date", 202)])
def test_an_event_without_a_date_has_no_details(survey, rng, holes, name, filled):
    dated = np.arange(300) % 3 == 0
    table = survey.assign(cause=pd.Series(rng.choice(["Heart", "Lung"], 300)).where(dated))
    table.loc[[0, 3], "cause"] = None
    table[name] = pd.Series(pd.date_range("2020-01-01", periods=300).astype(str)).where(dated)
    assert holes(read_table(table), "cause").sum() == filled


@pytest.mark.parametrize(
    ("text", "amount"),
    [("<0.5", 0.5), (">= 200", 200), ("90+", 90), ("($1,200)", -1200), ("R$ 12", 12), ("7 kr", 7)],
)
def test_limits_losses_and_currencies_are_amounts(survey, text, amount):
    table = survey.assign(x=[text, *(str(n % 70 + 1) for n in range(298)), None])
    assert read_table(table).numeric[0, 0] == amount
    assert np.isnan(read_table(table, {"x": {"skip": [text]}}).numeric[0, 0])


@pytest.mark.parametrize("margin", ["", ","])
@pytest.mark.parametrize("label", ["Total", "Mittelwert", "Média:", "Totaal"])
def test_a_last_row_of_sums_is_no_respondent(survey, read_file, margin, label):
    lines = [*survey.to_csv(index_label="id").splitlines(), f"{label},3,,,"]
    assert read_file("".join(f"{margin}{line}\n" for line in lines)).frame.row_count == 300


def test_max_is_a_respondent(read_file):
    rows = [
        f"{name},{'yes' if n % 2 else 'no'},{n % 3}"
        for n, name in enumerate("ABCDEFGHIJKLMNOPQRST")
    ]
    assert read_file("\n".join(["who,pet,kids", *rows, "Max,yes,2"])).frame.row_count == 21


@pytest.mark.parametrize("regular", [True, False])
def test_the_labels_of_a_pivot_table(survey, rng, holes, regular):
    first = np.arange(300) % 4 == 0
    teams = pd.Series(rng.choice(["Red", "Blue", "Gold"], 300))
    survey.insert(0, "team", teams.where(first if regular else rng.permutation(first)))
    assert holes(read_table(survey), "team").sum() == (0 if regular else 225)


def test_plain_numbers_agree_with_amounts(rng):
    values = [*map(str, rng.normal(size=300).round(3)), "", None, "n/a"]
    values = [values[place] for place in rng.permutation(len(values))]
    expected = np.array(words.amounts(values), float)
    np.testing.assert_array_equal(words.plain_numbers(values), expected)
