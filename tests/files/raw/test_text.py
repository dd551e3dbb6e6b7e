"""Delimited text as people save it."""

import pytest

from meterlens.files.raw import delimited
from meterlens.problems import InputError
from tests.files.reading import Read, home, lines, saved

CLEAN = lines("meter_id,timestamp,kwh", "m,{s},{v}")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SAVED = {
    "semicolons and decimal commas": lines("meter_id;timestamp;kwh", "m;{s};{c}"),
    "quoted decimal commas": lines("meter_id,timestamp,kwh", 'm,{s},"{c}"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": lines('"meter_id","timestamp","kwh"', '"m","{s}","{v}"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line feed": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": HEADER + "".join(ROWS).replace("\n", ",,\n"),
    "titles": "Meter readings; January\nCustomer,ACME\nExported,2025-02-01\n\n" + CLEAN,
    "a separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "totals": CLEAN + "Total,,23.5\n",
    "chinese totals": CLEAN + ",合计,23.5\n",
    "files joined end to end": HEADER + "".join(ROWS[:9]) + "\ufeff" + HEADER + "".join(ROWS[9:]),
    "notes with line breaks": lines("meter_id,note,timestamp,kwh", 'm,"one;\ntwo, ""three""",{s},{v}'),
}


@pytest.mark.parametrize("chunk_bytes", [300, delimited.CHUNK_BYTES])
@pytest.mark.parametrize("name", SAVED)
def test_same_as_the_clean_file(tmp_path, monkeypatch, name, chunk_bytes):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk_bytes)
    read = Read(saved(tmp_path, SAVED[name]))
    read.assert_is()
    assert (read.meters, read.findings) == (["m"], {})


@pytest.mark.parametrize(
    ("separator", "cells"),
    [(",", ['"1,234"', "987"]), (";", ["1.234", "987,0"]), ("\t", ["1,234.0", "987"]), (";", ["1 234", "987"])],
)
def test_thousands_separators(tmp_path, separator, cells):
    rows = [f"2025-01-13 0{hour}:00{separator}{cell}" for hour, cell in enumerate(cells)]
    assert Read(saved(tmp_path, "\n".join([f"time{separator}kwh", *rows]))).rows["kwh"].to_list() == [1234, 987]


def test_a_mark_that_nothing_shows_needs_the_option(tmp_path):
    path = saved(tmp_path, "time;kwh\n2025-01-13 00:00;1.234\n2025-01-13 01:00;987\n")
    with pytest.raises(InputError, match=r"1\.234.*--decimal"):
        Read(path)
    assert [Read(path, decimal=mark).rows["kwh"][0] for mark in ("point", "comma")] == [1.234, 1234]


def test_the_mark_may_show_only_far_down_the_file(tmp_path):
    rows = [f"m{n};2025-01-13 00:00;1.250" for n in range(1500)] + ["z;2025-01-13 00:00;0,5"]
    assert Read(saved(tmp_path, "\n".join(["meter;time;kwh", *rows]))).rows["kwh"].sum() == 1500 * 1250 + 0.5


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_other_encodings_need_the_option(tmp_path, encoding):
    path = saved(tmp_path, lines("户号,时间,电量", "甲,{s},{v}"), encoding=encoding)
    with pytest.raises(InputError, match=r"--encoding.*gb18030, cp1252 or utf-16"):
        Read(path)
    assert Read(path, encoding=encoding).meters == ["甲"]


def test_bytes_that_do_not_decode_are_found_anywhere(tmp_path):
    text = lines("meter,time,kwh", "m,{s},{v}", home(days=60)) + "é,2025-01-13 00:00,1\n"
    with pytest.raises(InputError, match="--encoding"):
        Read(saved(tmp_path, text, encoding="cp1252"))


@pytest.mark.parametrize("chunk_bytes", [5000, delimited.CHUNK_BYTES])
def test_a_few_unreadable_rows_are_skipped_and_shown_by_line(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk_bytes)
    readings = home(days=25)
    rows = lines("Title\n\nmeter,time,kwh", "m,{s},{v}", readings).splitlines()
    faults = {
        10: "m,2025-13-01 00:00,1",
        200: "m,2025-03-01 00:00,oops",
        300: "m,2025-03-01 00:00,0,5",
        400: ",2025-03-01,1",
        500: '"m,20',
    }
    for line, row in faults.items():
        rows.insert(line - 1, row)
    read = Read(saved(tmp_path, "\n".join(rows)))
    read.assert_is(readings)
    assert read.findings["unreadable_rows"].count == 5
    assert read.findings["unreadable_rows"].detail.endswith("lines 10, 200, 300, 400, 500")


def test_a_cut_off_last_line_is_skipped_however_short_the_file(tmp_path):
    read = Read(saved(tmp_path, CLEAN + "m,2025-01-15 00:0"))
    read.assert_is()
    assert read.findings["unreadable_rows"].detail.endswith("line 50")


def test_past_one_percent_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"home.csv, line 2: it has 4 field.s. where the header has 3\. 48 of 48 rows"):
        Read(saved(tmp_path, lines("meter_id,timestamp,kwh", "m,{s},{c}")))
    with pytest.raises(InputError, match=r"line 3: column 'kwh' does not hold a number\. 1 of 49 rows"):
        Read(saved(tmp_path, HEADER + ROWS[0] + "m,2025-01-15 00:00,x\n" + "".join(ROWS[1:])))


def test_notes_below_the_table_are_skipped(tmp_path):
    read = Read(saved(tmp_path, CLEAN + "\nAll values are provisional.\nPage 1 of 1\n"))
    read.assert_is()
    assert read.findings["unreadable_rows"].detail.endswith("lines 51, 52")
