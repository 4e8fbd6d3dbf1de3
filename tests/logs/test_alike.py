"""One table, written in every format and shape, reads back the same; damaged, it is refused."""

import bz2
import gzip
import json
import lzma
import re
import struct
import sys
import zipfile
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import savemat

from holler import read_log
from holler.logs import table as limits

WRITERS = {}


def rig(seed, rows=None):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, rows or rng.integers(40, 120))
    x = np.zeros((len(u), 2))
    for t in range(len(u) - 1):
        x[t + 1] = x[t, 0] + 0.1 * x[t, 1], 0.95 * x[t, 1] - 0.1 * x[t, 0] + 0.2 * u[t]
    x = x * 10.0 ** rng.integers(-2, 2, 2) + 0.5
    return pd.DataFrame(
        {"time": np.arange(len(u)) / 4, "pos": x[:, 0], "vel": x[:, 1], "u": u}
    ).round(9)


def writer(function):
    WRITERS[function.__name__] = function
    return function


def arrays(table):
    return {name: column.to_numpy() for name, column in table.items()}


def csv(table):
    return table.to_csv(index=False).encode()


def nested(table):
    return [{"time": t, "arm": {"pos": p, "vel": v}, "u": u} for t, p, v, u in table.to_numpy()]


def lines(table, form):
    return "".join(form.format(*row) + "\n" for row in table.to_numpy())


def long(table):
    return table.melt("time", var_name="tag")[["tag", "time", "value"]]


BOOT = "ets Jun 8 00:22:57\nrst:0x1 (POWERON),boot:0x13\nload:0x3fff0030,len:1184\nGain: 3\n"
CONTENTS = {
    "csv": csv,
    "semicolons": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "gzip": lambda t: gzip.compress(csv(t)),
    "bzip2": lambda t: bz2.compress(t.to_csv(index=False, sep="\t").encode("utf-16")),
    "xz": lambda t: lzma.compress(b"Title\n" + csv(t) + b"End of log\n"),
    "Zstandard": lambda t: pa.compress(csv(t), "zstd", asbytes=True),
    "parquet": lambda t: t.to_parquet(),
    "json_lines": lambda t: "".join(json.dumps(row) + "\n" for row in nested(t)) + '{"time": 9',
    "json_lines_gzip": lambda t: gzip.compress(t.to_json(orient="records", lines=True).encode()),
    "json_wrapped": lambda t: json.dumps({"rig": "A", "rows": nested(t)}, indent=2),
    "json_arrays": lambda t: json.dumps({"rate": 4, "data": t.to_dict("list")}),
    **{
        f"json_{form}": lambda t, form=form: t.to_json(orient=form)
        for form in ("records", "columns", "index", "split", "table")
    },
    "colons": lambda t: BOOT + lines(t, "time: {}, pos: {}, vel: {}, u: {}"),
    "equals": lambda t: "el=3 u=0\nReady\n" + lines(t, "I (31) rig: time={} pos={} vel={} u={}"),
    "plotter": lambda t: lines(t, "time:{}\tpos:{}\tvel:{}\tu:{}"),
    "units": lambda t: lines(t, "time = {} s | pos = {} m | vel = {} m/s | u = {} V"),
    "one_a_line": lambda t: BOOT + lines(t, ">time:{}\n>pos:{}\n>vel:{}\n>u:{}"),
    "stamped": lambda t: lines(t, "[{:9.3f}] pos: {} vel: {} u: {}"),
    "logging": lambda t: lines(
        t, "2024-03-05 09:58:00,250 - rig - INFO - time={} pos={} vel={} u={}"
    ),
    "long_in_other_words": lambda t: csv(long(t).set_axis(["Punkt", "Zeit", "PV"], axis=1)),
    "long_with_months": lambda t: (
        long(t.assign(time=pd.to_datetime(t.time, unit="s")))
        .iloc[:, [1, 0, 2]]
        .to_csv(index=False, date_format="%d %b %Y %H:%M:%S.%f")
    ),
    "tabs_and_months": lambda t: t.assign(time=pd.to_datetime(t.time, unit="s")).to_csv(
        index=False, sep="\t", date_format="%d %b %Y %H:%M:%S.%f"
    ),
    "dicts": lambda t: lines(t, "{{'time': {}, 'pos': {}, 'vel': {}, 'u': {}}}"),
    "long_by_tag": lambda t: csv(long(t)),
    "long_by_time": lambda t: csv(long(t).sort_values("time", kind="stable").assign(quality=192)),
    "long_newest_first": lambda t: csv(long(t[::-1]).assign(quality="Good", unit="m")),
    "long_dated": lambda t: csv(
        long(t.assign(time=pd.to_datetime(t.time + 1.7e9, unit="s"))).set_axis(
            ["TagName", "DateTime", "Value"], axis=1
        )
    ),
    "long_from_a_panel": lambda t: csv(
        long(t).set_axis(["VarName", "Time", "VarValue"], axis=1).assign(Validity=1, Line=3)
    ),
    "topics": lambda t: csv(
        pd.concat([t[["time", "pos", "vel"]], t[["u"]].assign(time=t.time + 0.02)]).sort_values(
            "time"
        )
    ),
    "topics_in_blocks": lambda t: csv(pd.concat([t[["time", name]] for name in t.columns[1:]])),
}


@writer
def npz(table, path):
    with path.open("wb") as file:
        np.savez(file, **arrays(table))


@writer
def zipped(table, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/log.csv", csv(table))
        archive.writestr("README.txt", "A rig")


@writer
def xlsx(table, path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on the rig"])
    sheet = book.create_sheet("Run")
    for row in [["Rig 3"], [], list(table), ["s", "m", "m/s", "V"], *table.to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)


@writer
def xls(table, path):
    sheet = (book := pytest.importorskip("xlwt").Workbook()).add_sheet("Run")
    for i, row in enumerate([list(table), *table.to_numpy().tolist()]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(path)


@writer
def matlab(table, path):
    savemat(str(path), arrays(table) | {"gain": 3, "note": "a rig"}, appendmat=False)


@writer
def matlab_struct(table, path):
    parts = arrays(table)
    log = {"time": parts.pop("time"), "signals": parts}
    savemat(str(path), {"log": log}, appendmat=False, do_compression=True, oned_as="column")


@writer
def matlab_struct_array(table, path):
    savemat(str(path), {"log": table.to_records(index=False)}, appendmat=False)


@writer
def matlab_73(table, path):
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512, track_order=True) as file:
        group = file.create_group("log")
        for name, values in arrays(table).items():
            group.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
        group["note"] = np.full((500, 1), ord("a"), np.uint16)
        group["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@writer
def hdf5(table, path):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.update({"time": table.time, "arm/pos": table.pos, "arm/vel": table.vel, "u": table.u})


@writer
def hdf5_compound(table, path):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.create_dataset("rig/log", data=table.to_records(index=False), compression="gzip")


def write(form, table, path):
    if form in WRITERS:
        WRITERS[form](table, path)
    else:
        content = CONTENTS[form](table)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_is(log, *tables):
    assert [name.split(".")[-1] for name in log.names] == ["pos", "vel"]
    assert log.episode_lengths.tolist() == [len(table) - 1 for table in tables]
    before, after = (pd.concat(t[rows] for t in tables) for rows in (slice(-1), slice(1, None)))
    np.testing.assert_array_equal(log.observations, before[["pos", "vel"]])
    np.testing.assert_array_equal(log.next_observations, after[["pos", "vel"]])
    np.testing.assert_array_equal(log.actions, before[["u"]])
    assert log.period == 0.25


@pytest.mark.parametrize("form", [*CONTENTS, *WRITERS])
def test_every_format_and_shape_reads_alike(form, tmp_path):
    for seed in range(1 if "matlab" in form else 4):
        assert_is(read_log(write(form, table := rig(seed), tmp_path / "log"), "u"), table)


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_data_frame_reads_alike(seed):
    table = rig(seed)
    groups = [("state", "pos"), ("state", "vel"), ("action", "u")]
    ticks = pd.period_range("2024", periods=len(table), freq="250ms")
    levels = table.set_index("time").set_axis(pd.MultiIndex.from_tuples(groups), axis=1)
    for action in (None, "u", "action", ("action", "u"), "action u"):
        assert_is(read_log(levels, action), table)
    untimed = table.drop(columns="time")
    indexed = table.assign(run=1).set_index(["run", "time"])
    for frame in (untimed.set_axis(ticks), untimed.set_axis(ticks.rename("time")), indexed):
        assert_is(read_log(frame, "u"), table)
    assert_is(read_log(pd.DataFrame(nested(table)), "u"), table)
    assert_is(read_log(read_log(table, "u").to_frame(), "u"), table)


def test_several_files_are_joined_by_name(tmp_path):
    tables = [rig(seed) for seed in range(3)]
    paths = [
        write("csv", tables[0], tmp_path / "day1.csv"),
        write(
            "semicolons", tables[1].iloc[:, ::-1].rename(columns=str.upper), tmp_path / "day2.txt"
        ),
        write("json_records", tables[2], tmp_path / "day10.json"),
    ]
    (tmp_path / "README.txt").write_text("Three days")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    for source in (paths, tmp_path, str(tmp_path / "day*"), [tables[0], *paths[1:]]):
        assert_is(read_log(source, "u"), *tables)
    write("csv", tables[2].drop(columns="vel")[:20], paths[2])
    with pytest.raises(ValueError, match=r"day10\.json, line 2, column 'vel' has no value"):
        read_log(tmp_path, "u")
    with pytest.raises(ValueError, match=r"day10\.json has no column 'vel', hence 20 bad cells"):
        read_log(tmp_path, "u")
    with pytest.raises(FileNotFoundError):
        read_log(tmp_path / "night*", "u")


@pytest.mark.parametrize(("name", "unit"), [("pos", "mm"), ("u", "%"), ("time", "ms")])
def test_files_that_differ_in_a_unit_are_refused(name, unit):
    files = [rig(0).rename(columns={name: f"{name} ({its})"}) for its in ("s", "s", unit)]
    message = rf"differ in a unit: log 0 has '{name} \(s\)', but log 2 has '{name} \({unit}\)'"
    with pytest.raises(ValueError, match=message):
        read_log(files, "u", skip_bad_rows=True)


def test_the_unit_of_a_column_that_is_not_used_may_differ():
    files = [rig(seed).assign(**{f"room ({unit})": 20.5}) for seed, unit in enumerate("CF")]
    assert_is(read_log(files, "u", "pos,vel"), rig(0), rig(1))


@pytest.mark.parametrize("form", ["timed", "alone", "value", "quality", "no header", "longer"])
def test_files_of_one_column_each_lie_side_by_side(form, tmp_path):
    table = rig(0)
    for name in ("pos", "vel", "u"):
        part = table[[name] if form in ("alone", "no header") else ["time", name]]
        if form == "longer" and name == "u":
            part = pd.concat([part[:1].assign(time=-0.25), part])
        part = part.rename(columns={name: "value"} if form in ("value", "quality") else {})
        part = part.assign(quality="Good") if form == "quality" else part
        part.to_csv(tmp_path / f"{name}.csv", index=False, header=form != "no header")
    assert_is(read_log(tmp_path, "u", period=0.25), table)
    if form == "alone":
        table.u[1:].to_csv(tmp_path / "u.csv", index=False)
        with pytest.raises(ValueError, match="by which to join files of different lengths"):
            read_log(tmp_path, "u")


def test_episode_ids_count_within_each_file():
    tables = [rig(seed) for seed in range(4)]
    files = [pd.concat([tables[i].assign(run=1), tables[i + 1].assign(run=2)]) for i in (0, 2)]
    assert_is(read_log(files, "u"), *tables)


def test_runs_kept_apart_in_one_file_are_episodes(tmp_path):
    tables, path = [rig(seed) for seed in range(11)], tmp_path / "log"
    path.write_text(json.dumps([table.to_dict("list") for table in tables]))
    assert_is(read_log(path, "u"), *tables)
    savemat(str(path), {"runs": [arrays(table) for table in tables]}, appendmat=False)
    assert_is(read_log(path, "u"), *tables)
    with pytest.importorskip("h5py").File(path, "w") as file:
        for i, table in enumerate(tables):
            file.create_group(f"data/demo_{i}").update(arrays(table))
    assert_is(read_log(path, "u"), *tables)


def test_a_reboot_starts_an_episode_and_other_messages_do_not(tmp_path):
    first, second, form = rig(0), rig(1), "pos: {1}, vel: {2}, u: {3}"
    parts = [BOOT, lines(first[:9], form), "Battery: low\n", lines(first[9:], form), BOOT]
    (path := tmp_path / "log").write_text("".join(parts) + lines(second, form))
    assert_is(read_log(path, "u", period=0.25), first, second)


def test_a_workbook_with_several_tables_asks_which(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        for seed, name in enumerate(["Monday", "Tuesday"]):
            rig(seed).to_excel(book, sheet_name=name, index=False, startcol=seed, startrow=seed)
    with pytest.raises(ValueError, match="several tables; set sheet to one of Monday, Tuesday"):
        read_log(path, "u")
    with pytest.raises(ValueError, match="no sheet 'Friday'"):
        read_log(path, "u", sheet="Friday")
    assert_is(read_log(path, "u", sheet="tuesday"), rig(1))


@pytest.mark.parametrize(
    ("form", "module", "extra"), [("xlsx", "openpyxl", "excel"), ("hdf5", "h5py", "hdf5")]
)
def test_a_missing_extra_is_named(form, module, extra, tmp_path, monkeypatch):
    path = write(form, rig(0), tmp_path / "log")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"'{extra}' extra"):
        read_log(path, "u")


BINARY = {
    **{name: name for name in ("gzip", "bzip2", "xz", "Zstandard")},
    **{"zipped": "ZIP", "xlsx": "workbook", "xls": "workbook", "hdf5": "HDF5"},
    **{"matlab_struct": "MATLAB", "matlab_73": "MATLAB", "json_wrapped": "JSON"},
}


@pytest.mark.parametrize("form", BINARY)
def test_a_damaged_file_gets_one_sentence(form, tmp_path):
    whole = (path := write(form, rig(0), tmp_path / "log")).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    sentence = rf"^{re.escape(str(path))}: it is not a readable [^\n]*{BINARY[form]}[^\n]*$"
    with pytest.raises(ValueError, match=sentence):
        read_log(path, "u")


@pytest.mark.parametrize("limit", ["BYTES", "ROWS", "COLUMNS", "CELLS"])
@pytest.mark.parametrize("form", [*BINARY, "json_lines", "colons"])
def test_limits_hold_for_what_is_unpacked(form, limit, tmp_path, monkeypatch):
    path = write(form, rig(0, 900).assign(pos=0.123456789, vel=0.5, u=0.25), tmp_path / "log")
    is_packed = form in ("gzip", "bzip2", "xz", "Zstandard", "zipped", "xlsx", "matlab_struct")
    most = path.stat().st_size if limit == "BYTES" and is_packed else 3
    monkeypatch.setattr(limits, f"MAX_{limit}", most)
    with pytest.raises(ValueError, match=f"past the limit of {most:,} {limit.lower()}"):
        read_log(path, "u")


def test_a_size_that_a_file_only_claims_is_refused(tmp_path):
    packed = zlib.compress(struct.pack("<II", 14, 4_000_000_000) + bytes(1000))
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed))
    (path := tmp_path / "log").write_bytes(header + packed)
    with pytest.raises(ValueError, match="past the limit"):
        read_log(path)
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.create_dataset("obs", (10**6, 10**5), float, chunks=(100, 100))
    with pytest.raises(ValueError, match="past the limit"):
        read_log(path)


def test_hdf5_reads_no_other_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    other, path = (write("hdf5", table := rig(0), tmp_path / name) for name in ("other", "log"))
    with h5py.File(path, "a") as file:
        file["linked"] = h5py.ExternalLink(str(other), "/arm/pos")
        file.create_dataset("raw", (len(table),), "u1", external=[(str(other), 0, len(table))])
    assert_is(read_log(path, "u"), table)


@pytest.mark.parametrize(
    "form",
    [f for f in CONTENTS if isinstance(CONTENTS[f](rig(0)), str)]
    + ["long_by_tag", "long_dated", "topics"],
)
def test_fuzzed_shapes_read_or_are_refused(form, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "log"
    whole = write(form, rig(0, 24), path).read_bytes()
    scraps = [*'\n,;: ="[]{}-e', "1e999", "9" * 400, "null", "true", "[1]", '{"a":1}', ""]
    for _ in range(20):
        content = whole
        for at in rng.integers(len(whole), size=rng.integers(1, 4)):
            scrap = scraps[rng.integers(len(scraps))].encode()
            content = content[:at] + scrap + content[at + rng.integers(6) :]
        path.write_bytes(content)
        try:
            assert np.isfinite(read_log(path, "u", skip_bad_rows=True).changes).all()
        except ValueError as error:
            assert "\n" not in str(error)
