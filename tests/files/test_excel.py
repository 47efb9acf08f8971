"""Workbooks keep everything but their holes."""

import datetime
import re
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import PatternFill

from catmc import InputError
from catmc.files import limits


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
    for row in [*rows, (13, None, None)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    output = complete(tmp_path / "in.xlsx")[1]
    assert list(openpyxl.load_workbook(output).active.values) == [*rows, (13, 1, 1)]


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
