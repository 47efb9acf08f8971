"""Delimited text as people save it: the same cells are read, and the same bytes written."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from catmc import InputError
from catmc.files import ReadOptions, limits
from catmc.files.formats import records
from catmc.files.formats.delimited import DelimitedDocument

HEADER = ["id", "q1", "q2", "mood", "price"]
FIRSTS = ["", "1", "1", "bad, sad", ""]


def survey(filled):
    rng, rows = np.random.default_rng(0), []
    for number in range(40):
        answers = [*map(str, rng.integers(1, 4, 2)), rng.choice(["bad, sad", "süß"])]
        row = [f"{number + 100:05}", *answers, f"{rng.uniform(1, 90):.2f}"]
        holes = (rng.random(5) < 0.2) & [False, True, True, True, False]
        rows.append([(FIRSTS[n] if filled else "") if holes[n] else row[n] for n in range(5)])
    return rows


def text(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


def plain(rows, **dialect):
    return text([HEADER, *rows], **dialect)


QUESTIONS = ["Who?", "How often?", "How well?", "Mood today", "Paid"]
FORMS = {
    "plain": plain,
    "crlf": lambda rows: plain(rows, lineterminator="\r\n"),
    "cr": lambda rows: plain(rows, lineterminator="\r"),
    "tabs": lambda rows: plain(rows, delimiter="\t"),
    "decimal commas": lambda rows: plain(rows, delimiter=";").replace(".", ","),
    "quoted": lambda rows: plain(rows, quoting=csv.QUOTE_ALL),
    "no last break": lambda rows: plain(rows).rstrip(),
    "mark": lambda rows: plain(rows).encode("utf-8-sig"),
    "cp1252": lambda rows: plain(rows).encode("cp1252"),
    "utf-16": lambda rows: plain(rows, delimiter="\t").encode("utf-16"),
    "utf-16-be": lambda rows: ("\ufeff" + plain(rows)).encode("utf-16-be"),
    "sep line": lambda rows: "sep=;\n" + plain(rows, delimiter=";"),
    "title": lambda rows: "Staff survey, 2024\n\n" + plain(rows),
    "padded titles": lambda rows: "Staff survey,,,,\nExported,2024-01-05,,,\n,,,,\n" + plain(rows),
    "comments": lambda rows: "# made by hand\n" + plain(rows[:9]) + "# more\n" + text(rows[9:]),
    "empty rows": lambda rows: (
        "\n" + plain(rows[:9]) + '\n,,,,\n \n"",""\n' + text(rows[9:]) + "\n"
    ),
    "note": lambda rows: plain([*rows[:9], ["Second wave"], *rows[9:]]),
    "padded notes": lambda rows: plain(
        [*rows[:9], ["Site B, from 1 May", *[""] * 4], *rows[9:30], ["Site C", " "], *rows[30:]]
    ),
    "footer": lambda rows: plain(rows) + "\nSource: the staff office\n",
    "total": lambda rows: plain(rows) + "Total,,,,1234.5\n",
    "means": lambda rows: plain(rows) + ",2.13,1.97,,44.1\n",
    "statistics": lambda rows: plain(rows) + "\nMean,2.1,1.9,,44\nSD,0.8,0.7,,9\n",
    "titles in two cells": lambda rows: "Study:,Alpha,Site:,B,x\nBy:,Ann,,,\n" + plain(rows),
    "titles with commas": lambda rows: "Wave 1, all\nMay, 2024\n" + FORMS["decimal commas"](rows),
    "joined files": lambda rows: plain(rows[:20]) + plain(rows[20:]),
    "ending delimiter": lambda rows: text([HEADER]) + text([*row, ""] for row in rows),
    "same names": lambda rows: text([["", "q", "q", "", "price"], *rows]),
    "no header": text,
    "title and no header": lambda rows: "Staff survey\n" + text(rows),
    "surveymonkey": lambda rows: text([QUESTIONS, ["", "Response", "Response", "", ""], *rows]),
    "two headers": lambda rows: plain([QUESTIONS, *rows]),
    "qualtrics": lambda rows: plain([QUESTIONS, ['{"ImportId":"QID1"}'] * 5, *rows]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_read_alike_and_written_back(form, complete):
    clean = complete(plain(survey(False)))[0]
    reading, output = complete(form(survey(False)))
    np.testing.assert_array_equal(reading.states, clean.states)
    np.testing.assert_array_equal(reading.numeric, clean.numeric)
    wanted = form(survey(True))
    assert output.read_bytes() == (wanted.encode() if isinstance(wanted, str) else wanted)


def test_short_lines_get_their_missing_fields(complete):
    output = complete("a,b,c\nx,1,u\ny,2,v\nx,1,u\nx\ny,2\n")[1]
    assert output.read_text() == "a,b,c\nx,1,u\ny,2,v\nx,1,u\nx,1,u\ny,2,u\n"


@pytest.mark.parametrize(
    ("first", "alone", "rows"),
    [
        (lambda n: n % 5, ["Second wave"], 400),
        (lambda n: ["Agree", "Strongly agree"][n % 2], ["Second wave", "Third wave"], 400),
        (lambda n: f"2024/05/{n % 28 + 1} {n % 24}:{n % 60}", ["Second wave"], 400),
        (lambda n: f"R_{n * 7919:x}", ["Second wave", "R_5"], 401),
        (lambda n: n % 5, ["Don't know"], 401),
        (lambda n: f"Pupil {n}", ["Pupil 999"], 401),
        (lambda n: "New Zealand" if n == 390 else "Chile", ["new zealand"], 401),
        (lambda n: "Chile", ["Chile"] * 30 + ["New Zealand"], 431),
        (lambda n: f"{chr(97 + n % 20)} {chr(97 + n // 20)}", ["Another name"], 401),
    ],
)
def test_a_note_is_told_from_a_row_that_stops_after_its_first_cell(first, alone, rows):
    full = [[first(n), n % 3, n % 2] for n in range(400)]
    content = text([["who", "q1", "q2"], *full[:50], *([one, "", ""] for one in alone), *full[50:]])
    assert DelimitedDocument("in.csv", content.encode(), ReadOptions()).row_count == rows


def test_a_space_after_each_comma(complete):
    lines = '"a", "b"\n"1", "u"\n"2", "u"\n"1", "v"\n"2", "%s"\n'
    assert complete(lines % "")[1].read_text() == lines % "u"


@pytest.mark.parametrize("header", ["0,1,2", "who,1,2", "2019,2020,2021", "31,7,19", "a,b,c"])
def test_numbers_can_name_columns(header, complete):
    reading = complete(header + "\n" + "0,1,2\n1,2,0\n2,0,\n" * 3)[0]
    assert (list(reading.schema.columns), len(reading.holes)) == (header.split(","), 9)


def test_gzip_and_another_delimiter(complete, tmp_path):
    source = tmp_path / "in.csv.gz"
    source.write_bytes(gzip.compress(plain(survey(False)).encode()))
    assert gzip.decompress(complete(source)[1].read_bytes()).decode() == plain(survey(True))
    assert complete(source, ".tsv")[1].read_text("utf-8") == plain(survey(True), delimiter="\t")


LABELS = st.text(st.sampled_from("ab ,;\t\"'\n\ré=#|\\"), max_size=5).map(lambda one: f"w{one}w")


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(LABELS, min_size=2, max_size=3, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([12, 1300]),
    st.integers(0, 99),
)
def test_round_trip(complete, monkeypatch, labels, delimiter, quoting, size, seed):
    monkeypatch.setattr(records, "_PIECE_BYTES", 500)
    rng = np.random.default_rng(seed)
    rows = [
        [f"r{n}", *rng.choice([*labels, ""], 2), *rng.choice(["1", "2", ""], 3)]
        for n in range(size)
    ]
    dialect = {"delimiter": delimiter, "quoting": quoting, "lineterminator": "\r\n"}
    reading, output = complete(text([["id", *"abcde"], *rows], **dialect))
    with output.open(newline="", encoding="utf-8") as stream:
        written = list(csv.reader(stream, delimiter=delimiter))[1:]
    for row, column in zip(*np.nonzero(reading.holes), strict=True):
        assert not rows[row][reading.positions[column]]
        rows[row][reading.positions[column]] = reading.spelling(column, 0)
    assert written == rows
    assert reading.holes.any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no observed cells"),
        ("a,b\n", "no observed cells"),
        ("a,b\n1,2\n\n1,2,3\n2,1\n", "line 4, has 3 fields, but the header has 2"),
        ("a,b\n1,2,1\n2,1,2\n1,1,1\n", "line 2, has 3 fields"),
        ("a,b\nx,y,x\ny,x,y\nx,x,y\ny,y,x\nx,y,y\n", "line 2, has 3 fields"),
        ("a,b\n1,2,1\n2,1\n", "line 2, has 3 fields"),
        ("a,b\n1,2\n1,2,\n2,1\n", "line 3, has 3 fields"),
        ('a,b\n1,"5 in\n2,x\n3,"y"\n', "line 2.*never closed"),
        ('a,b\n1,2\n"1,2\n2,1\n', "line 3.*never closed"),
        ("a,b\n1," + "x" * (limits.MAX_FIELD_BYTES + 1), "line 2.*limit"),
        ("a," * limits.MAX_COLUMNS + "a\n1\n", "1,000,001 columns"),
        (b"a,b\nword\x81,x\x98\n", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
        (b"PK\x03\x04 nothing more", "damaged"),
        (b"\xd0\xcf\x11\xe0", "damaged"),
        *(
            (f'a,b,c{end}1,2,"x{end}{f"2,1,y{end}" * 3}1,1,{last}{end}2,2,z{end}', "line 2")
            for end in ("\n", "\r", "\r\n")
            for last in ('"', '5 ft 10"', '"fine"')
        ),
        ('a,b,c,d\n1,2,1,x\n1,"2,1,x\n2,1,1,y"\n1,1,2,x\n', "line 3.*runs to line 4"),
        ("% plants\n@RELATION leaves\n@attribute a {x,y}\n", "ARFF"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "RDS.*write.csv"),
        ('[{"a": 1, "b": 2}]', "JSON"),
    ],
    ids=lambda one: repr(one)[:24],
)
def test_bad_files(content, message, complete):
    with pytest.raises(InputError, match=message):
        complete(content)


def test_a_gzip_bomb_is_refused_before_it_is_unpacked(complete, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="unpacks to over"):
        complete(gzip.compress(b"1,2\n" * (1 << 20)) * 1000)


MAKERS = [
    lambda rng, n: n + 1,
    lambda rng, n: f"P{n:03}",
    lambda rng, n: rng.integers(1, 6),
    lambda rng, n: rng.integers(18, 90),
    lambda rng, n: round(rng.normal(), 2),
    lambda rng, n: rng.choice(["Yes", "No"]),
    lambda rng, n: rng.choice(["Very poor", "Poor", "Average", "Good", "Very good", "N/A"]),
    lambda rng, n: f"city {rng.integers(30)}",
    lambda rng, n: f"{rng.choice(['Fine', 'Slow, sadly'])} on day {n}",
    lambda rng, n: "x",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_row_of_an_ordinary_table_is_taken_for_a_title_or_footer(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        makers = rng.choice(MAKERS, rng.integers(2, 9))
        names = [
            rng.choice([f"q{n}", f"Question {n}, part a", "abcdefghi"[n] * 3])
            for n in range(len(makers))
        ]
        rows = [
            ["" if rng.random() < 0.25 else make(rng, n) for make in makers]
            for n in range(rng.choice([2, 3, 5, 8, 15, 40]))
        ]
        rows = [row for row in rows if set(row) != {""}] or [["x"] * len(names)]
        content = text([names, *rows], delimiter=rng.choice([",", ";", "\t"]))
        document = DelimitedDocument("in.csv", content.encode(), ReadOptions())
        assert (document.names, document.row_count) == (names, len(rows)), content


@pytest.mark.parametrize(
    "row",
    [
        '"first line\nsecond",1,2,1,x',
        '1,1,2,1,"Dear all,\nfine, good, fast, cheap, kind\nslow, late, dear, rude, cold"',
    ],
)
def test_text_of_several_lines_is_one_cell(row):
    content = "a,b,c,d,e\n" + "1,2,1,2,x\n" * 5 + f"{row}\n\n,,,,\n" + "2,1,1,2,y\n" * 5
    document = DelimitedDocument("in.csv", content.encode(), ReadOptions())
    assert (document.row_count, document.blank_rows) == (11, 2)


WORDS = {
    "cp1252": ["très bien", "déçu", "à côté"],
    "cp1251": ["согласен", "не знаю", "против"],
    "cp932": ["はい", "いいえ", "わからない"],
    "gb18030": ["非常满意", "不满意", "一般"],
}


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("encoding", WORDS)
def test_encodings(encoding, legacy):
    content = text([["id", "q", "word"], *([n, n % 4, WORDS[encoding][n % 3]] for n in range(60))])
    stored = content.encode(encoding if legacy else "utf-8")
    document = DelimitedDocument("in.csv", stored, ReadOptions())
    assert document.columns([2])[0].values == WORDS[encoding]
    assert (encoding in " ".join(document.remarks)) == legacy


def test_random_bytes_are_read_as_the_csv_module_reads_them_or_refused(tmp_path):
    rng, read = np.random.default_rng(0), 0
    pieces = ["1", "2", "x", ",", ",", '"', '""', "\n", "\r", "\r\n", " ", "é", "\0", "#"]
    for _ in range(600):
        content = "a,b,c\n1,2,x\n" + "".join(rng.choice(pieces, rng.integers(1, 12))) + "\n2,1,x\n"
        try:
            document = DelimitedDocument("in.csv", content.encode(), ReadOptions(True, None, ","))
        except InputError:
            continue
        columns = document.columns(range(len(document.names)))
        ours = zip(*([one.values[code] for code in one.codes] for one in columns), strict=True)
        theirs = (
            (*row, *[""] * 12)[: len(columns)]
            for row in csv.reader(io.StringIO(content, newline=""))
        )
        assert all(row in theirs for row in ours), content  # in order, less blanks and notes
        document.write({}, tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_bytes() == content.encode()
        read += 1
    assert read > 300
