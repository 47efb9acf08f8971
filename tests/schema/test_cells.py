"""Which cells are answers, holes and codes, and which spellings are one level."""

import numpy as np
import pandas as pd
import pytest

from catmc import InputError
from catmc.schema import read_table
from catmc.schema.order import known_order


def read(cells, **options):
    return read_table(pd.DataFrame({"q": pd.Series(cells, dtype=object)}), **options)


def fill_all(reading, code):
    rows, columns = np.nonzero(reading.holes)
    return reading.filled(rows, columns, np.full(len(rows), code))


@pytest.mark.parametrize("hole", ["", " ", "NA", "NaN", "null", "NULL", "?", ".", None, np.nan])
def test_holes(hole):
    reading = read(["None", "Some", "None", "Some", hole])
    assert reading.schema["q"].categories == ("None", "Some")
    assert reading.holes.ravel().tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    "code",
    ["N/A", "n/a", "Don't know", "don\u2019t know", "Refused", "Prefer not to say", -99, "99", 999],
)
def test_codes_are_kept_until_they_are_called_missing(code):
    cells = [1, 2, 3, 4, 5] * 4 + [code, None]
    reading = read(cells)
    assert reading.schema["q"].categories == (1, 2, 3, 4, 5)
    assert fill_all(reading, 2)["q"].tolist()[-2:] == [code, 3]
    for missing in ([code], [f"q={code}"], {"q": [code]}):
        assert fill_all(read(cells, missing=missing), 2)["q"].tolist()[-2:] == [3, 3]


@pytest.mark.parametrize(
    "scale",
    [
        [0, 1],
        [-1, 1],
        [-1, 0, 1],
        [-2, -1, 1, 2],
        [-3, -2, -1, 0, 1, 2],
        [1, 2, 3, 4, 5, 6, 7, 8, 10],
        [0, 25, 50, 75, 100],
        [0, 1, 2, 5, 10, 20, 50, 100],
        [0.5, 1, 1.5, 2],
        [4, 6, 8],
        [0, 100],
        [10, 20, 30],
        [2019, 2020, 2021],
        [-10, -5, 0, 5, 10],
    ],
)
def test_ordinary_scales_have_no_codes(scale):
    spec = read(scale * 10).schema["q"]
    assert (spec.kind, spec.categories) == ("ordinal?", tuple(scale))


@pytest.mark.parametrize(
    ("scale", "codes"),
    [([1, 2, 3, 4], [8, 9]), ([0, 1], [-9]), ([1, 2, 3], [-2, -1]), ([0, 1, 2], [-99, 98, 99])],
)
def test_common_codes(scale, codes):
    spec = read(scale * 10 + codes).schema["q"]
    assert (spec.categories, spec.skip) == (tuple(scale), tuple(codes))


def test_a_slip_among_numbers_is_kept_and_leaves_the_scale_alone():
    reading = read(["1", "2", "3"] * 30 + ["2a", ""])
    assert reading.schema["q"].categories == (1, 2, 3)
    assert fill_all(reading, 0)["q"].tolist()[-2:] == ["2a", "1"]


def test_spellings_are_one_level_and_fills_use_the_commonest():
    cells = ["agree ", "Agree", "Agree", "AGREE", "Disagree", "Disagree", None]
    reading = read(cells)
    assert reading.schema["q"].categories == ("Disagree", "Agree")
    assert fill_all(reading, 1)["q"].tolist() == [*cells[:-1], "Agree"]
    numbers = read(["3", "3,0", "3,0", "3.0", "2,5", "2,5", None])
    assert numbers.schema["q"].categories == (2.5, 3)
    assert fill_all(numbers, 1)["q"].tolist()[-1] == "3,0"


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AaBb", "AABB", "aabb"], 3),
        (["A", "a", "B", "b"], 4),
        (["Y", "y", "N", "n"], 2),
        (["No", "no", "NO", "Yes"], 2),
        (["1,000", "1", "2,000"], 3),
    ],
)
def test_case_is_kept_only_in_codes(cells, count):
    assert len(read(cells * 3).schema["q"].categories) == count


def test_declared_levels_are_never_merged():
    levels = ["agree", "Agree", "NA"]
    cells = levels * 2 + [None]
    for reading in (
        read_table(pd.DataFrame({"q": pd.Categorical(cells, levels)})),
        read(cells, schema={"q": {"categories": levels}}),
    ):
        assert reading.observations.cells.codes().ravel().tolist() == [0, 1, 2, 0, 1, 2, -1]


@pytest.mark.parametrize(
    "ladder",
    [
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "Very dissatisfied|Somewhat dissatisfied|Neutral|Somewhat satisfied|Very satisfied",
        "Not at all important|Slightly important|Moderately important|Very important",
        "No, not rude at all|Yes, somewhat rude|Yes, very rude",
        "Strongly oppose|Oppose|Support|Strongly support",
        "Never|Rarely|Sometimes|Often|Always",
        "Poor|Fair|Good|Very good|Excellent",
        "Under 18|18-29|30-44|45-60|> 60",
        "$0 - $24,999|$25,000 - $49,999|$100,000 - $149,999|$150,000+",
        "Less than 6 months|6-11 months|1-2 years|More than 2 years",
        "Once a month|Twice a month|3 times a week|2 times a day",
        "1 = Awful|2|3|10 = Superb",
        "None|One|Two|Three or more",
    ],
)
def test_text_scales_get_their_order(ladder):
    labels = ladder.split("|")
    spec = read(sorted(labels) * 2).schema["q"]
    assert (spec.kind, spec.categories) == ("ordinal?", tuple(labels))


@pytest.mark.parametrize("labels", ["red|green|blue", "Very red|Very blue", "North|South", "A1|B2"])
def test_other_text_has_no_order(labels):
    assert known_order(tuple(labels.split("|"))) is None


def test_no_observed_cells():
    with pytest.raises(InputError, match="no observed cells"):
        read([None, "", "NA"])
