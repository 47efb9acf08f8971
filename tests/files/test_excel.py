"""Workbooks keep everything but their holes."""

import datetime
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import PatternFill

from catmc import InputError
from catmc.files import limits
from catmc.files.formats import sheet_xml


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Read me"
    book.active["A1"] = "See the next sheet"
    sheet = book.create_sheet("Answers")
    sheet["B1"] = "Staff survey"
    sheet.merge_cells("B1:E1")
    sheet.append([])
    sheet.append([None, "id", "day", "q", "sign", "ok", "double"])
    for n in range(12):
        day = datetime.datetime(2024, 1, n + 1)
        sheet.append([None, f"{n:05}", day, n % 3 + 1, None, n % 2 > 0, f"=2*D{n + 4}"])
        sheet.cell(n + 4, 5, ["=a<b", "other"][n % 2]).data_type = "s"
    sheet["D5"], sheet["E6"], sheet["F7"], sheet["C8"], sheet["D9"] = *[None] * 4, '=""'
    sheet["D5"].fill = PatternFill("solid", fgColor="FFFF00")
    chart = BarChart()
    chart.add_data(Reference(sheet, 4, 4, 4, 15))
    sheet.add_chart(chart, "J2")
    book.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def cells(path):
    sheet = openpyxl.load_workbook(path)["Answers"]
    return {
        c.coordinate: (c.value, c.data_type) for row in sheet for c in row if c.value is not None
    }


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/worksheets/sheet2.xml"] = change(members["xl/worksheets/sheet2.xml"])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


FORMS = {
    "plain": lambda xml: xml,
    "prefixes": lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
    "wrong dimension": lambda xml: re.sub(rb'<dimension ref="[^"]*"', b'<dimension ref="A1"', xml),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_the_holes_change(form, workbook, complete):
    rewrite(workbook, form)
    output = complete(workbook)[1]
    fills = {"D5": (1, "n"), "E6": ("=a<b", "s"), "F7": (False, "b")}
    assert cells(output) == cells(workbook) | fills
    assert openpyxl.load_workbook(output)["Answers"]["D5"].fill.fgColor.rgb == "00FFFF00"
    with zipfile.ZipFile(workbook) as old, zipfile.ZipFile(output) as new:
        changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
        assert "xl/charts/chart1.xml" in new.namelist()
    assert changed <= {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}


def test_a_note_among_the_rows_gets_no_answers(tmp_path, complete):
    rows = [(n + 1, n % 3 + 1, n % 2 + 1) for n in range(12)]
    rows = [("id", "q1", "q2"), *rows[:6], ("Second wave", None, None), *rows[6:]]
    book = openpyxl.Workbook()
    for row in [*rows, (13, None, 2)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    output = complete(tmp_path / "in.xlsx")[1]
    assert list(openpyxl.load_workbook(output).active.values) == [*rows, (13, 1, 2)]


def test_text_stays_text_in_other_formats(workbook, complete):
    lines = complete(workbook, ".csv")[1].read_text().splitlines()
    assert lines[:2] == ["id,day,q,sign,ok,double", "00000,2024-01-01,1,'=a<b,false,"]
    assert "apostrophe" in complete.remarks[0]
    assert "formulas" in complete.remarks[1]
    sheet = openpyxl.load_workbook(complete("id,=q,n\n007,=1+1,1\n008,=1+1,\n", ".xlsx")[1]).active
    assert list(sheet.values) == [("id", "=q", "n"), ("007", "=1+1", 1), ("008", "=1+1", None)]
    assert {sheet[place].data_type for place in ("B1", "B2")} == {"s"}


def test_sheet_option(workbook, complete):
    assert len(complete(workbook, sheet="2")[0].holes) == 12
    with pytest.raises(InputError, match="Did you mean 'Answers'"):
        complete(workbook, sheet="Anwsers")


def test_a_bomb_is_refused(workbook, complete, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1 << 20)
    rewrite(workbook, lambda xml: xml + b" " * (1 << 24))
    with pytest.raises(InputError, match="unpacks to over"):
        complete(workbook)


def answers(path, *extras):
    """Write a sheet from B2 whose holes are C4 and D5, after `extras(book, sheet)`."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Answers")
        for extra in extras:
            extra(book, sheet)
        rows = [["id", "q1", "q2"], *([n + 1, n % 2 + 1, n % 3 + 1] for n in range(12))]
        rows[2][1] = rows[3][2] = None
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
    return path


def test_no_formula_keeps_a_stale_result_and_none_is_filled(tmp_path, complete):
    def formulas(book, sheet):
        sheet.write("E2", "twice")
        sheet.write_array_formula("E3:E14", "{=2*C3:C14}", None, 2)
        for row in range(3, 14):
            sheet.write(row, 4, None if row == 3 else 2 + 2 * (row % 2), book.add_format())
        book.add_worksheet("Sums").write_formula("A1", "=SUM(Answers!C3:C14)", None, 16)

    output = complete(answers(tmp_path / "in.xlsx", formulas))[1]
    results = openpyxl.load_workbook(output, data_only=True)
    assert [cell.value for cell in results["Answers"]["E"][2:]] == [None] * 12
    assert results["Sums"]["A1"].value is None
    assert openpyxl.load_workbook(output)["Sums"]["A1"].value == "=SUM(Answers!C3:C14)"
    assert complete(tmp_path / "in.xlsx")[0].holes.sum() == 2


def test_a_totals_row_is_left_and_new_cells_take_the_format_shown(tmp_path, complete):
    def extras(book, sheet):
        columns = [{"header": "id"}, {"header": "q1"}, {"header": "q2", "total_function": "sum"}]
        sheet.add_table("B2:D15", {"total_row": True, "columns": columns})
        sheet.set_column("C:D", None, book.add_format({"num_format": "0.0"}))
        sheet.set_row(4, None, book.add_format({"num_format": "0%"}))

    source = answers(tmp_path / "in.xlsx", extras)
    reading, output = complete(source)
    assert len(reading.holes) == 12
    assert cells(output) == cells(source) | {"C4": (1, "n"), "D5": (1, "n")}
    sheet = openpyxl.load_workbook(output)["Answers"]
    assert [sheet[place].number_format for place in ("C4", "D5")] == ["0.0", "0%"]


def test_strict_workbooks_and_many_rows(tmp_path, complete, monkeypatch):
    monkeypatch.setattr(sheet_xml, "_BATCH_ROWS", 2)
    usual = b"schemas.openxmlformats.org/spreadsheetml/2006/main"
    strict = b"purl.oclc.org/ooxml/spreadsheetml/main"

    def respelled(path, old, new):
        with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as target:
            for name in source.namelist():
                target.writestr(name, source.read(name).replace(old, new))
        return tmp_path / "new.xlsx"

    source = answers(tmp_path / "in.xlsx")
    output = respelled(complete(respelled(source, usual, strict))[1], strict, usual)
    assert cells(output) == cells(source) | {"C4": (1, "n"), "D5": (1, "n")}


def test_control_characters_and_their_lookalikes_stay_text(complete):
    words = ["\x1b[2J", "_x001B_", "<r>&</r>"]
    lines = [f"{n},{','.join(words)}\n" for n in range(3)] + ["3,a,b,c\n"] * 2
    content = "id,p,q,r\n" + "".join(lines)
    workbook = complete(content + "4,,,\n", ".xlsx")[1]
    assert complete(workbook, ".csv")[1].read_text().startswith(content)
    edited = sheet_xml.with_cells(
        b"<s><d><row/></d></s>", sheet_xml.Structure(), {1: {0: words[1]}}
    )
    assert b">_x005F_x001B_<" in b"".join(edited)


def test_a_far_flung_sheet_is_refused(tmp_path, complete):
    with pytest.raises(InputError, match="stray cell"):
        complete(answers(tmp_path / "in.xlsx", lambda _, sheet: sheet.write("XFD1048576", 1)))
