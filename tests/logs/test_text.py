"""Text files as people, loggers and spreadsheets write them."""

import numpy as np
import pandas as pd
import pytest

from holler import read_log
from holler.logs import table
from holler.logs.parse import delimited

HEADER = ["run", "Temp °C", "level", "valve"]
ROWS = [
    ["1", "1234.5", "-0.25", "open"],
    ["1", "1235.125", "0.5", "shut"],
    ["1", "1236.5", "0.75", "open"],
    ["2", "1237.5", "1.25", "open"],
    ["2", "1238.5", "-1.25", "shut"],
    ["2", "1239", "2", "shut"],
]


def text(separator=",", cell=str, header=HEADER):
    rows = [header, *([cell(value) for value in row] for row in ROWS)]
    return "".join(separator.join(row) + "\n" for row in rows)


def inserted(at, line, source=None):
    lines = (source or text()).splitlines(keepends=True)
    return "".join([*lines[:at], line + "\n", *lines[at:]])


def comma(value):
    return value.replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, action="valve", **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(path, action, **options)

    return read


SPELLINGS = {
    "clean": text(),
    "tabs": text("\t"),
    "bars": text("|"),
    "aligned": text("   ", header=["run", '"Temp °C"', "level", "valve"]),
    "spaces after commas": text(", "),
    "decimal commas": text(";", comma),
    "decimal commas and tabs": text("\t", comma),
    "quoted decimal commas": text(",", lambda value: f'"{comma(value)}"'),
    "semicolons and points": text(";"),
    "thousands commas": text(",", lambda value: '"{}"'.format(value.replace("123", "1,23"))),
    "thousands points": text(";", lambda value: comma(value).replace("123", "1.23")),
    "thousands spaces": text(";", lambda value: comma(value).replace("123", "1\u202f23")),
    "typographic minus": text().replace("-", "−"),
    "accountant's minus": text().replace("-0.25", "(0.25)").replace("-1.25", "1.25-"),
    "units in cells": text(cell=lambda value: value + " K" * value.startswith("123")),
    "units with digits": text(cell=lambda value: value + " m3/h" * value.startswith("123")),
    "exponents": text().replace("1234.5", "1.2345e3").replace("1239", "1.239D+03"),
    "currency": text(cell=lambda value: "$" * value.startswith("123") + value),
    "currency after": text(";", lambda value: comma(value) + " €" * value.startswith("123")),
    "numbers kept as text": text(cell=lambda value: f"'{value}" if "." in value else value),
    "numbers as formulas": text(cell=lambda value: f'="{value}"' if "." in value else value),
    "wrapped names": text(header=["run", '"Temp\n°C"', '"level\n"', "valve"]),
    "aligned names with spaces": text("   "),
    "statistics": text() + ",,,\nMin,1234.5,-1.25,\nMax,1239,2,\nStd dev,1.6,1.1,\n",
    "a new title for each run": "At 9:00\n" + inserted(4, "At 9:30\n" + ",".join(HEADER)),
    "utf-8 with a mark": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + text()).encode("utf-16-be"),
    "windows-1252": text(";", comma).encode("cp1252"),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    "crlf written in text mode": text().replace("\n", "\r\r\n"),
    "one stray cr": text().replace("\n", "\r", 2),
    "stray nul": text().replace("0.75,open", "0.75,op\0en"),
    "no final newline": text().rstrip(),
    "title": "Tank 3, March; by night\n\n" + text(),
    "padded settings": "Tank 3,,,\nRate,100,,\nActuator,valve,,\n,,,\n" + text(),
    "settings as wide as the table": "Gain,1,2,3\nOffset,0,0,0\n" + text(),
    "sep line": "sep=;\n" + text(";"),
    "group names": "id,sensors,sensors,control\n" + text(),
    "units row": inserted(1, "-,°C,m,"),
    "units row with ones": inserted(1, "1,[K],1/s,-"),
    "commented header": "# made by savetxt\n# " + text(),
    "comment": inserted(3, "# paused, to refill"),
    "blank lines": inserted(2, "  ") + "\n,,,\n",
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators in data only": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "totals": text() + "Total,7421.125,3,\n",
    "footer": text() + "End of log\n",
    "unfinished last line": text() + "2,12",
    "repeated header": inserted(4, ",".join(HEADER)),
    "index column": "".join(
        f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(text().splitlines())
    ),
    "row names of R": "".join(
        f'"{i}",' * bool(i) + line + "\n" for i, line in enumerate(text().splitlines())
    ),
    "an index that pandas prints": "".join(
        f"{i - 1}  " * bool(i) + line + "\n"
        for i, line in enumerate(text(" ").replace("Temp °C", '"Temp °C"').splitlines())
    ),
    "a monitor's stamps": "".join(
        f"09:58:0{i}.250 -> {line}\n" for i, line in enumerate(text().splitlines())
    ),
    "labels in other cases": text().replace("0.75,open", "0.75, OPEN ").replace("2,shut", "2,Shut"),
    "ids on first rows only": text().replace("1,1235", ",1235").replace("2,1238", ",1238"),
    "notes": text(header=[*HEADER, "note"]).replace("5,shut", '5,shut,"a, b\nc ""d"""'),
}


@pytest.mark.parametrize("block", [None, 23])
@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_alike(read, name, block, monkeypatch):
    if block:  # so that footers and quoted cells cross from one to the next
        monkeypatch.setattr(delimited, "_BLOCK", block)
    log = read(SPELLINGS[name])
    assert log.names == ("Temp °C", "level")
    assert log.observations.T.tolist() == [
        [1234.5, 1235.125, 1237.5, 1238.5],
        [-0.25, 0.5, 1.25, -1.25],
    ]
    assert log.next_observations[:, 1].tolist() == [0.5, 0.75, -1.25, 2]
    assert log.actions.tolist() == ["open", "shut", "open", "shut"]
    assert log.episode_lengths.tolist() == [2, 2]


def test_names_match_whatever_their_case_spacing_and_unit(read):
    content = text(header=["Test No.", "Oil Temp (°C)", "LEVEL [m]", " Main_Valve "])
    log = read(content, "main valve", state="level, oiltemp", episode="test_no")
    assert log.names == ("LEVEL [m]", "Oil Temp (°C)")
    assert len(log) == 4


@pytest.mark.parametrize("divider", ["# episode 2", "--- Run 2 ---", "RESET,", "New trial"])
def test_a_line_that_announces_a_run_ends_the_last(read, divider):
    log = read(f"x,valve\n1,0\n2,1\n{divider}\n8,0\n9,1\n")
    assert log.changes.tolist() == [[1], [1]]


def test_totals_without_a_label(read):
    rows = "".join(f"{i},{i + 0.5},1\n" for i in range(12))
    assert read(f"time,x,valve\n{rows},72,\n").changes.tolist() == [[1]] * 11


def test_labels_that_might_head_a_footer(read):
    assert len(read("valve,x\nmin,1\nmax,2\nmin,3\nmax,4\nmax,5\n")) == 4


def test_units_in_an_aligned_header(read):
    log = read("x (m) valve flow [l/s]\n1 0 5\n2 1 6\n")
    assert (log.names, log.actions.tolist()) == (("x (m)", "flow [l/s]"), [0])


def test_no_header(read):
    log = read("0.5 3 0\n0.6 4 1\n0.7 5 0\n", "3")
    assert (log.names, log.actions.tolist()) == (("1", "2"), [0, 1])


def test_names_that_pandas_gives_an_array(read):
    log = read(pd.DataFrame([[0.5, 3, 0], [0.6, 4, 1], [0.7, 5, 0]]).to_csv(), "2")
    assert log.observations.tolist() == [[0.5, 3], [0.6, 4]]


@pytest.mark.parametrize(
    "form",
    [
        '"[{}, {}]"',
        "[{}, {}]",
        "[ {}  {}]",
        '"[{}\n {}]"',
        '"({}, {})"',
        '"array([{}, {}], dtype=float32)"',
        '"[np.float64({}), np.float64({})]"',
        '"tensor([[{}, {}]])"',
    ],
)
def test_vector_cells(read, form):
    rows = [f"{form.format(i, -i / 4)},[{i}.5],{form.format(i + 1, 9)}\n" for i in range(3)]
    log = read("obs,action,next_obs\n" + "".join(rows), None)
    assert log.names == ("obs[0]", "obs[1]")
    assert log.observations.tolist() == [[0, 0], [1, -0.25], [2, -0.5]]
    assert log.next_observations.tolist() == [[1, 9], [2, 9], [3, 9]]
    assert log.actions.tolist() == [[0.5], [1.5], [2.5]]


def test_a_quoted_cell_runs_over_lines_that_look_like_rows(read):
    rows = "".join(f'"[{i},\n1,\n2,\n3]",0\n' for i in range(4))
    assert read("obs,valve\n" + rows).changes.tolist() == [[1, 0, 0, 0]] * 3
    with pytest.raises(ValueError, match="line 18, column 'valve' holds 'ERR'"):
        read("obs,valve\n" + rows + '"[4, 1, 2, 3]",ERR\n"[5, 1, 2, 3]",0\n')


def test_odd_cells_far_below_the_header(read):
    values = np.random.default_rng(0).normal(size=2500).tolist()
    rows = [f"{x!r},{i % 2}\n" for i, x in enumerate(values)]
    rows[1700] = rows[1700].replace(",", "\xa0,")
    log = read("x,valve\n" + "".join(rows))
    np.testing.assert_allclose(log.observations[:, 0], values[:-1], rtol=1e-11)
    rows[2000:] = ["TRUE,0\n"] * 500
    with pytest.raises(ValueError, match="500 bad cells: line 2002, column 'x'"):
        read("x,valve\n" + "".join(rows))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["打开", "🔥🔥", "✅⚠️❌", "→±°µ", "Ã©"])
def test_other_scripts_and_symbols(read, encoding, word):
    log = read((f"{word},valve\n" + f"1.5,{word}\n2.5,{word}!\n" * 20).encode(encoding))
    assert (log.names, log.actions[-1]) == ((word,), word)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    content = "x,valve,note\n" + f"1.5,zu,{'a' * 1000}\n" * 1200 + "2.5,öffnen,\n" * 2
    assert read(content.encode(encoding)).actions[-1] == "öffnen"


@pytest.mark.parametrize("name", ["°C", "µ", "€/h", "Größe ±"])
def test_symbols_in_windows_1252(read, name):
    assert read(f"{name},valve\n1.5,a\n2.5,b\n".encode("cp1252")).names == (name,)


def test_a_code_for_no_reading_is_a_reading_among_its_like(read):
    assert len(read("x,valve\n-9000,0\n-9999,1\n-11000,1\n")) == 2


def test_a_long_text_keeps_its_order_and_its_line_numbers(read):
    """Long enough for several blocks and threads, of which some must be sifted."""
    rows = [f"{i},5;{i % 2}\n" for i in range(400_000)]
    rows[150_000] += "\n# a comment\n"
    rows[200_000] += "Total;1\nx;valve\n"
    rows[390_000] = "ERR;0\n"
    content = "x;valve\n" + "".join(rows) + "End of log\n"
    with pytest.raises(ValueError, match="1 bad cell: line 390006, column 'x' holds 'ERR'"):
        read(content)
    log = read(content, skip_bad_rows=True)
    assert log.episode_lengths.tolist() == [200_000, 189_998, 9_998]
    assert (log.changes == 1).all() and (log.actions == log.observations[:, 0] // 1 % 2).all()


def test_one_odd_line_among_many_alike_shows_the_decimal_mark(read):
    rows = [f"{i};{i % 2}\n" for i in range(300)]
    rows[100] = "100.125;0\n"
    assert read("x;valve\n" + "".join(rows)).observations[100, 0] == 100.125


def test_line_ends_of_two_kinds_lose_no_row(read):
    rows = [f"{i}.5,{i % 2}" + "\r\n"[i % 50 == 0] for i in range(300)]
    assert read("x,valve\n" + "".join(rows)).changes.tolist() == [[1]] * 299


def test_ambiguous_decimal_mark(read):
    content = "x\tvalve\n1,234\t0\n2,500\t1\n"
    with pytest.raises(ValueError, match="'1,234' in column 'x' may have a decimal or a thousands"):
        read(content)
    assert read(content, decimal=",").observations[0, 0] == 1.234
    assert read(content, decimal=".").observations[0, 0] == 1234


def test_bad_cells_are_named_by_line_and_column(read):
    rows = [[f"{i / 10}", f"{i / 5}", "0.5", ""] for i in range(24)]
    rows[3][0], rows[3][1], rows[4][1] = '"[0.1, 0.2]"', "TRUE", "inf"
    rows[10][1], rows[12][0], rows[18][2] = "", "NULL", "maintenance"
    rows[1][3] = '"two\nlines"'
    content = "Title\n\nx,v,Vm,note\n" + "".join(",".join(row) + "\n" for row in rows)
    with pytest.raises(ValueError) as caught:
        read(content, "vm")
    assert (
        "6 bad cells: line 8, column 'x' holds '[0.1, 0.2]'; line 8, column 'v' holds 'TRUE'; "
        "line 9, column 'v' holds 'inf'; line 15, column 'v' has no value; "
        "line 17, column 'x' has no value; line 23, column 'Vm' holds 'maintenance'"
    ) in str(caught.value)
    log = read(content, "vm", skip_bad_rows=True)
    assert log.episode_lengths.tolist() == [2, 4, 4, 4]
    assert log.changes == pytest.approx(np.tile([0.1, 0.2], (14, 1)))
    assert not log.terminated.any()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "the file is empty"),
        (" \n\n", {}, "the file is empty"),
        ("x,valve\n", {}, "no rows of data"),
        ("x,valve\n1,0\n", {}, "too short"),
        (text(), {"action": "vlave"}, r"no action column 'vlave' \(did you mean 'valve'\?\)"),
        (text(), {"action": None}, "name the action column; the columns are run, Temp °C, level"),
        (text(), {"state": "depth"}, "no state column 'depth'"),
        (text(), {"state": "valve"}, "'valve' cannot be the state"),
        (text(), {"reward": "Temp*, level"}, "reward must be one column"),
        (text(header=["run", "x", "valve", "valve"]), {}, r"any of the columns valve \(column 3\)"),
        (text().replace("0.75", "0,75"), {}, "line 4 has 5 cells, but the header has 4"),
        (text().replace("0.5,shut", "shut"), {}, "line 3, column 'level' holds 'shut'"),
        (text().replace("0.5,shut", "0.5,"), {}, "line 3, column 'valve' has no value"),
        (text().replace("0.5,shut", '0.5,"shut'), {}, "line 3 opens a quote"),
        (text().replace("1234.5", "#DIV/0!"), {}, "line 2, column 'Temp °C' holds '#DIV/0!'"),
        ("x,valve\n#N/A,0\n1.5,1\n2.5,1\n", {}, "line 2, column 'x' holds '#N/A'"),
        ("x,valve\n1.5,1\nERR,ERR\n2.5,1\n3.5,0\n", {}, "line 3, column 'x' holds 'ERR'"),
        ("x,valve\n[1 2],0\n[1 2 3],1\n[3 4],0\n", {}, r"line 3, column 'x\[0\]' holds '\[1 2 3"),
        ("x,valve\nERR,up\n2.5,up\n3.5,up\n4,up\n", {}, "line 2, column 'x' holds 'ERR'"),
        ("x,v,valve\n1,1,0\n2,2,0\n" + "ERR,3,1\n" * 9, {}, "9 bad cells: line 4"),
        ("x,valve\n" + "1,up\n2,\n3,\n" * 3, {}, "line 3, column 'valve' has no value"),
        ("x,valve,next_x\n1,0,a\n2,1,b\n", {}, "only one of 'x' and 'next_x' holds numbers"),
        ("note,valve\na,0\nb,1\n", {}, r"no column is left to be the state: not note \(text\)"),
        ("oil temp valve x\n1 0 5\n2 1 6\n", {}, "line 1 has more names than the rows have cells"),
        ("x;valve\n1,5;0\n2,5;1\n3.5;0\n4.5;1\n", {}, "2 bad cells: line 2, column 'x'"),
        ("x,valve\n1.5,0\n-9999,1\n2.5,1\n", {}, "line 3, column 'x' holds '-9999"),
        ("x,valve\n1.5,0\n+9.9E+37,1\n2.5,1\n", {}, "line 3, column 'x' holds '9.9"),
        ('[\n  {\n    "x": 1.5,\n    "valve": 0\n', {}, "not a readable JSON file"),
        (b"\x1f\x8b\x08", {}, "not a readable gzip file"),
        (bytes(range(256)) * 9, {}, "not text in UTF-8"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=rf"^.*log\.csv: .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    ("limit", "what"),
    [("BYTES", "bytes"), ("ROWS", "rows"), ("COLUMNS", "columns"), ("CELLS", "cells")],
)
def test_limits(read, monkeypatch, limit, what):
    monkeypatch.setattr(table, f"MAX_{limit}", 3)
    with pytest.raises(ValueError, match=f"past the limit of 3 {what}"):
        read(text())


def test_fuzzed_text_reads_or_is_refused(read):
    rng = np.random.default_rng(0)
    sources = [content for content in SPELLINGS.values() if isinstance(content, str)]
    scraps = [*'\n\r,;\t "[]#\0-e', "1e999", "9" * 400, "nan", "12:30", "2024-01-01", ""]
    outcomes = set()
    for _ in range(200):
        content = sources[rng.integers(len(sources))]
        for at in rng.integers(len(content), size=3):
            scrap = scraps[rng.integers(len(scraps))]
            content = content[:at] + scrap + content[at + rng.integers(6) :]
        try:
            outcomes.add(bool(np.isfinite(read(content).changes).all()))
        except ValueError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
