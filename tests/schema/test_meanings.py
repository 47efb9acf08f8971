"""Markers, codes and phrases mean what their column and their table support."""

import numpy as np
import pandas as pd
import pytest

from catmc.schema import read_table, reread_table
from catmc.schema.accounts import accounts
from catmc.schema.languages import entries, split
from catmc.schema.order import known_order


def spec_of(cells):
    return read_table(pd.DataFrame({"q": pd.Series(cells, dtype=object)})).schema["q"]


@pytest.mark.parametrize("levels", [["ZA", "BW", "NA"], ["+", "-", "."]])
def test_a_marker_like_the_other_values(survey, read_file, holes, levels):
    marker, table = levels[-1], survey.fillna({"q0": 1}).assign(code=levels * 100)
    reading = read_file(table)
    assert set(reading.schema["code"].categories) == set(levels)
    assert not holes(reread_table(table, reading.schema), "code").any()
    assert holes(read_file(table, missing=[f"code={marker}"]), "code").sum() == 100
    assert holes(read_file(table.astype(object).fillna(marker)), "code").sum() == 100


def test_na_among_genotypes_is_a_hole():
    assert spec_of(["AA", "AG", "GG", "NA", None] * 5).categories == ("AA", "AG", "GG")


def test_a_dash(read_file):
    table = pd.DataFrame({"n": ["1", "2", "3", "-"] * 9, "tick": ["x", "-"] * 18})
    assert not read_file(table).holes.any()
    found = accounts(read_file(table.assign(pet=["cat", "dog", "-"] * 12)))
    assert [(one.holes, one.markers) for one in found] == [(9, ["-"]), (0, []), (12, ["-"])]


def test_a_code_has_one_meaning_in_a_battery(rng):
    votes = pd.DataFrame(rng.choice([1, 6, 9], (90, 12), p=[0.5, 0.4, 0.1])).add_prefix("call ")
    votes["call 0"] = rng.choice([0, 1, 9], 90, p=[0.1, 0.8, 0.1])
    assert {spec.skip for spec in read_table(votes).schema.columns.values()} == {(9,)}
    ratings = pd.DataFrame(rng.integers(1, 10, (60, 8))).add_prefix("wine ")
    ratings["wine 0"] = rng.choice([1, 2, 3, 9], 60)
    assert {spec.skip for spec in read_table(ratings).schema.columns.values()} == {()}


@pytest.mark.parametrize(
    ("counts", "codes"),
    [
        ({**dict.fromkeys(range(1, 7), 20), 8: 3}, (8,)),
        ({**dict.fromkeys(range(1, 8), 20), 9: 3}, (9,)),
        ({0: 90, 1: 50, 2: 25, 3: 12, 4: 6, 5: 3, 6: 1, 8: 1}, ()),
        ({3: 9, 4: 90, 5: 9, 6: 60, 8: 50}, ()),
        ({**dict.fromkeys(range(18, 90), 3), 98: 2, 99: 4}, (98, 99)),
        (dict.fromkeys(range(100), 3), ()),
        ({**dict.fromkeys(range(150, 195), 5), 1750: 1, -1750: 1}, ()),
        ({**dict.fromkeys(range(60), 3), -1: 40}, (-1,)),
        ({**{n / 8: 1 for n in range(900)}, 999: 5}, (999,)),
    ],
)
def test_codes_near_a_scale(counts, codes):
    assert spec_of([n for n, count in counts.items() for _ in range(count)]).skip == codes


def test_a_battery_takes_no_level_from_a_count(survey, rng):
    table = survey[:60].assign(people=[*rng.integers(1, 6, 59), 8])
    assert read_table(table).schema["q0"].categories == (1, 2, 3, 4, 5)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([171, 158, 183, 166, 171, 190, 162, 177, 158, 169, 175], "numeric"),
        ([0.3, 0.4, 0.7, 1.1, 1.2, 1.9, 2.6, 3.4] * 20, "numeric"),
        ([4, 9, 0, 2, 7, 10, 3, 5, 5], "ordinal?"),
        ([1, 3, 7, 14, 28, 56, 90, 180] * 20, "ordinal?"),
        ([n / 2 for n in range(1, 11)] * 20, "ordinal?"),
    ],
)
def test_few_distinct_numbers(cells, kind):
    assert spec_of(cells).kind == kind


def test_typed_counts_are_a_scale_with_slips():
    spec = spec_of([*"01234" * 25, "1/2", "2-3", "2,3", "1,5", "-"])
    assert (spec.categories, set(spec.skip)) == ((0, 1, 2, 3, 4), {"1/2", "2-3", 2.3, 1.5, "-"})


def test_codes_with_leading_zeros_are_filled_as_written():
    reading = read_table(pd.DataFrame({"locus": ["0101", "0103", "0303"] * 6 + [None]}))
    filled = reading.filled(np.array([18]), np.array([0]), np.array([1]))
    assert (reading.holes.sum(), filled["locus"].iloc[-1]) == (1, "0103")


def test_a_genetic_map_is_part_of_the_header(read_file):
    reading = read_file("mass,a,b,c\n,1,1,X\n,0.5,7.25,3\n" + "2.5,A,H,B\n3.5,H,-,A\n1,B,A,H\n" * 6)
    assert (reading.frame.row_count, reading.schema["a"].categories) == (18, ("A", "B", "H"))


@pytest.mark.parametrize(
    "phrase",
    [
        "I don't remember",
        "Not applicable to my household",
        "I\u2019d prefer not to answer this",
        "dont_know",
        "9 = Refused",
        "Never used (N/A)",
        "Weiss ich nicht",
        "k.A.",
        "Je préfère ne pas répondre",
        "Ne se prononce pas",
        "NS/NC",
        "Prefiero no decirlo",
        "Não sei dizer",
        "Preferisco non rispondere",
        "Weet niet / geen mening",
        "n.v.t.",
    ],
)
def test_non_answers(phrase):
    spec = spec_of(["red", "blue", phrase] * 4)
    assert (spec.categories, spec.skip) == (("blue", "red"), (phrase,))


@pytest.mark.parametrize(
    "phrase",
    ["Missing teeth", "Refused treatment", "No sabe leer", "Yes, but I don't know when", "NC"],
)
def test_answers_that_resemble_them(phrase):
    assert phrase in spec_of(["red", "blue", phrase] * 4).categories


@pytest.mark.parametrize(
    "ladder",
    [
        "Dire (1)|2|3|Splendid (4)",
        "Cold (-1)|Mild (0)|Hot (1)",
        "G1|G2|G3",
        "Stage I|Stage II|Stage III|Stage IV",
        "lt $1000|$1000 to 2999|$25000 or more",
        "1|2|more",
        "Stimme überhaupt nicht zu|Stimme eher nicht zu|Teils/teils|Stimme eher zu|Stimme voll zu",
        "Sehr unzufrieden|Unzufrieden|Weder noch|Zufrieden",
        "Unter 18|18 bis 29|Über 60",
        "Pas du tout d'accord|Plutôt pas d'accord|Plutôt d'accord|Tout à fait d'accord",
        "Jamais|Parfois|Souvent|Toujours",
        "Muy en desacuerdo|En desacuerdo|Ni de acuerdo ni en desacuerdo|De acuerdo",
        "Muy mala|Mala|Regular|Buena",
        "Discordo totalmente|Discordo|Não concordo nem discordo|Concordo parcialmente|Concordo",
        "Per niente soddisfatto|Poco soddisfatto|Abbastanza soddisfatto|Molto soddisfatto",
        "Helemaal mee oneens|Mee oneens|Neutraal|Mee eens|Helemaal mee eens",
        "Minder dan 1 maand|6 maanden|2 jaar",
    ],
)
def test_scales(ladder):
    labels = ladder.split("|")
    spec = spec_of(sorted(labels) * 2)
    assert (spec.kind, spec.categories) == ("ordinal?", tuple(labels))


def test_no_language_spoils_the_scales_of_another():
    for ladder in (one for ladders in entries("scales", "ladders") for one in ladders):
        labels = tuple(split(rung)[-1] for rung in ladder)
        assert known_order(labels[::-1]) == tuple(range(len(labels)))[::-1], labels


@pytest.mark.parametrize(
    ("scale", "option", "level"),
    [
        (["Never", "Sometimes", "Often"], "I have no car", False),
        (["Disagree", "Neutral", "Agree"], "No opinion", False),
        (["1", "2", "3"], "Other", False),
        (["1st", "2nd", "3rd"], "Crew", True),
    ],
)
def test_one_option_off_the_scale(scale, option, level):
    spec = spec_of([option, *scale] * 5)
    assert spec.kind == "ordinal?"
    assert ([*map(str, spec.categories)], spec.skip) == (
        ([*scale, option], ()) if level else (scale, (option,))
    )


@pytest.mark.parametrize(
    "levels",
    [["very good", "good", "very bad", "bad"], ["north", "north east", "east", "south east"]],
)
def test_phrases_are_no_lists(levels):
    assert spec_of(levels * 5).is_category
