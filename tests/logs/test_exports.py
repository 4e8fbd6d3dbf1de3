"""One rig's run, as historians, data loggers, serial monitors and spreadsheets export it."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from holler import read_log

ALL = np.arange(120)
FIRST, SECOND = np.split(ALL, 2)
U = np.repeat(np.random.default_rng(0).uniform(5, 95, 30), 4).round(1)
TEMP = (20 + lfilter([0, 0.04], [1, -0.92], U)).round(2)
PRESS = (900 + lfilter([0, 0.8], [1, -0.85], U)).round()
HEADER = "time,temp,press,u\n"


def lines(form="{t},{temp},{press},{u}", times=ALL, rows=ALL):
    cells = ({"t": times[i], "temp": TEMP[i], "press": int(PRESS[i]), "u": U[i]} for i in rows)
    return "".join(form.format(**row) + "\n" for row in cells)


def stamps(start, seconds, form=None, zone=None):
    times = pd.date_range(start, periods=len(ALL), freq=pd.Timedelta(seconds=seconds), tz=zone)
    return times.strftime(form or "%Y-%m-%d %H:%M:%S")


@pytest.fixture
def read(tmp_path):
    def read(*contents, action="u", **options):
        for i, content in enumerate(contents):
            (tmp_path / f"{i}.lvm").write_text(content, "utf-8")
        return read_log(tmp_path, action, **options)

    return read


def assert_runs(log, *runs):
    runs, states = runs or [ALL], np.c_[TEMP, PRESS]
    rows = np.concatenate([run[:-1] for run in runs])
    assert log.episode_lengths.tolist() == [len(run) - 1 for run in runs]
    np.testing.assert_array_equal(log.observations, states[rows])
    np.testing.assert_array_equal(log.next_observations, states[rows + 1])
    np.testing.assert_array_equal(log.actions[:, 0], U[rows])


@pytest.mark.parametrize(
    ("header", "start", "seconds", "form"),
    [
        ("time", "2024-03-05 11:50", 10, "%I:%M:%S %p"),
        ("time", "2024-03-05 23:50", 10, "%d/%m/%Y %I:%M:%S %p"),
        ("time", "2024-03-05 00:00", 14_400, "%H:%M"),
        ("time", "2024-03-05 09:50", 10, "%M:%S"),
        ("time", "2024-02-27 00:00", 3600, "%y-%m-%d %H:%M"),
        ("time", "2024-01-31 23:50", 10, "%d/%m %H:%M:%S"),
        ("time", "2024-01-31 23:50", 10, "%b %d %H:%M:%S"),
        ("time", "2024-01-31 23:50", 10, "%H:%M:%S %d/%m/%Y"),
        ("time", "2024-01-31 23:50", 10, "%Y%m%d_%H%M%S"),
        ("time", "2024-10-27 00:00", 300, "%d.%m.%Y %H:%M %z"),
        ("Date,Time,Millitm", "2024-12-31 23:59:50", 0.25, "%m/%d/%Y,%H:%M:%S,{ms}"),
        ("Year,Month,Day,Hour,Min,Sec", "2024-12-31 23:50", 10, "%Y,%m,%d,%H,%M,%S"),
        ("sec,usec", "2024-03-05 09:00", 0.25, "%S,%f"),
    ],
)
@pytest.mark.parametrize("way", [1, -1], ids=["oldest first", "newest first"])
def test_clocks(read, header, start, seconds, form, way):
    times = [t.format(ms=i % 4 * 250) for i, t in enumerate(stamps(start, seconds, form, "CET"))]
    body = lines(times=times, rows=np.r_[:70, 80:120][::way])
    log = read(HEADER.replace("time", header) + body)
    assert_runs(log, ALL[:70], ALL[80:])
    assert log.period == seconds


def test_a_real_time_clock_that_pads_nothing(read):
    times = stamps("2024-03-05 09:55", 5).str.replace(r"\b0(\d)", r"\1", regex=True)
    assert read(HEADER + lines(times=times)).period == 5


def test_a_sensor_is_no_part_of_the_time():
    rig = pd.DataFrame({"date": "2024-03-05", "h": ALL**1.5, "ms": U, "seconds": ALL, "u": U[::-1]})
    assert read_log(rig, "u").names == ("h", "ms")


def test_two_clocks_of_one_rig_are_not_two_signals_own():
    rig = pd.DataFrame({"sim_time": ALL, "temp": TEMP, "wall_time": ALL / 2, "u": U})
    np.testing.assert_array_equal(read_log(rig, "u").actions[:, 0], U[:-1])


@pytest.mark.parametrize(
    ("content", "period"),
    [
        (HEADER + "ms,°C,hPa,%\n" + lines(times=20 * ALL), 0.02),
        (HEADER + "[min],[°C],[hPa],[%]\n" + lines(), 60),
        (HEADER + lines("{t} ms,{temp},{press},{u}"), 0.001),
        (lines("time: {t} ms temp: {temp} press: {press} u: {u}"), 0.001),
        (HEADER.replace("time", "Time (mins)") + lines(), 60),
        (HEADER.replace("time", "Time [100 ms]") + lines(), 0.1),
        (HEADER.replace("time", "ms_since_boot") + lines(), 0.001),
        (HEADER + lines(times=(45_356 + ALL / 144).round(5)), 600),
        (HEADER + lines(times=(739_316 + ALL / 8640).round(9)), 10),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_unit_of_time_may_stand_anywhere(read, content, period):
    assert_runs(log := read(content))
    assert log.period == pytest.approx(period, 1e-4)


@pytest.mark.parametrize("shape", ["wide", "newest first", "long by tag", "long by time"])
def test_the_hour_that_autumn_repeats_joins_no_wrong_rows(read, shape):
    times = stamps("2024-10-27 01:30", 94, "%d.%m.%Y %H:%M:%S", "CET")
    tags = ["temp,{t},{temp}", "press,{t},{press}", "u,{t},{u}"]
    content = {
        "wide": HEADER + lines(times=times),
        "newest first": HEADER + lines(times=times, rows=ALL[::-1]),
        "long by tag": "tag,time,value\n" + "".join(lines(tag, times) for tag in tags),
        "long by time": "tag,time,value\n" + lines("\n".join(tags), times),
    }
    assert_runs(read(content[shape]), ALL[:58], ALL[58:])


@pytest.mark.parametrize(
    "rows",
    [
        np.sort(np.r_[ALL, 5, 50]),
        np.repeat(ALL, 2),
        np.r_[:70, 60:120],
        np.r_[:50, 51, 50, 52:100, 99:120],
    ],
    ids=["two", "all", "exports that overlap", "and two swapped"],
)
def test_rows_written_twice_count_once(read, rows):
    assert_runs(log := read(HEADER + lines(rows=rows)))
    assert log.period == 1


TIMES = stamps("2024-03-05 09:00", 10)
PAIRS = "temp: {temp}\npress: {press}\nu: {u}"
UNTIMED = "temp,press,u\n" + lines("{temp},{press},{u}")
ALIKE = {
    "means": UNTIMED + f"\n{TEMP.mean():.2f},{PRESS.mean():.1f},{U.mean():.1f}\n",
    "extremes": UNTIMED + "".join(f"{f(TEMP)},{f(PRESS)},{f(U)}\n" for f in (min, max)),
    "another language": HEADER + lines() + f"Moyenne,{TEMP.mean()},{PRESS.mean()},{U.mean()}\n",
    "signs set apart": HEADER + lines("{t},+ {temp},+{press},+ {u}"),
    "bracketed stamps": "temp,press,u\n" + lines("[{t}.000] {temp},{press},{u}", TIMES),
    "Python's logging": "temp,press,u\n" + lines("{t},250 INFO {temp},{press},{u}", TIMES),
    "printed bytes": HEADER + lines("b'{t},{temp},{press},{u}\\r\\n'"),
    "start and end marks": HEADER + lines("<{t},{temp},{press},{u}>"),
    "a heading for each row": lines("Reading sensors...\n" + PAIRS),
    "numbered pins": lines("A10:{temp} A11:{press} u:{u}"),
    "a vector": lines("xy={temp},{press}.0 u={u}"),
    "thousands in pairs": lines("temp: {temp} press: {press:,}.0 u: {u}"),
    "fenced JSON": "```\n" + lines('{{"temp": {temp}, "press": {press}, "u": {u}}}') + "```\n",
    "an id for each tag": "id,tag,time,value\n"
    + lines("7,temp,{t},{temp}\n8,press,{t},{press}\n9,u,{t},{u}"),
    "an id for each record": "id,tag,time,value\n"
    + "".join(
        f"{i},{line}\n"
        for i, line in enumerate(lines("temp,{t},{temp}\npress,{t},{press}\nu,{t},{u}").split())
    ),
    "a time for each signal": "Time,temp,Time,press,Time,u\n"
    + "".join(
        f"{TIMES[i]},{TEMP[i]},{TIMES[i]},{PRESS[i]},"
        + (f"{TIMES[4 * i]},{U[4 * i]}\n" if i < 30 else ",\n")
        for i in ALL
    ),
}


@pytest.mark.parametrize("name", ALIKE)
def test_exports_read_as_the_clean_file(read, name):
    assert_runs(read(ALIKE[name]))


def test_a_log_that_ends_on_its_peak_or_at_rest_has_no_footer():
    swing = np.sin(ALL) * 0.8**ALL
    assert len(read_log(pd.DataFrame({"x": np.diff(swing), "u": np.diff(-swing)}), "u")) == 118
    assert len(read_log(pd.DataFrame({"x": ALL**1.5, "y": ALL**2, "u": ALL > 60}), "u")) == 119


@pytest.mark.parametrize("form", ["{u},{temp},{press}", "u={u} temp={temp} press={press}"])
def test_a_last_number_that_is_cut_short_is_no_reading(read, form):
    content = "u,temp,press\n" + lines(form)
    assert_runs(read(content[:-1]))
    assert_runs(read(content[:-2]), ALL[:-1])


def test_labview_segments_are_episodes(read):
    def segment(minute, rows):
        settings = f"Channels\t3\t\t\nTime\t09:{minute}:00\t09:{minute}:00\t09:{minute}:00\n"
        names = "***End_of_Header***\t\t\t\nX_Value\ttemp\tpress\tu\tComment\n"
        return settings + names + lines("{t}\t{temp}\t{press}\t{u}", rows=rows)

    content = "LabVIEW Measurement\t\nSeparator\tTab\n" + segment(58, FIRST) + segment(59, SECOND)
    assert_runs(read(content), FIRST, SECOND)


@pytest.mark.parametrize(("name", "good", "bad"), [("Quality", "Good", "Bad"), ("temp_Q", 192, 0)])
def test_a_wide_export_has_qualities_too(name, good, bad):
    rig = pd.DataFrame({"temp": TEMP, name: np.where(ALL == 60, bad, good), "press": PRESS, "u": U})
    assert_runs(read_log(rig, "u"), FIRST, SECOND[1:])
    assert len(read_log(rig, "u", "press")) == (119 if name == "temp_Q" else 117)


def test_a_monitor_keeps_its_rows_together(read):
    first, second = lines(PAIRS, rows=FIRST), lines(PAIRS, rows=SECOND)
    assert_runs(read(first + second.split("\n", 1)[1], skip_bad_rows=True), FIRST, SECOND[1:])
    assert_runs(read(lines(PAIRS + "\n").split("\n", 1)[1]), ALL[1:])
    assert_runs(read(first + "Failed to read the sensor\n" + second), FIRST, SECOND)


def test_each_file_has_its_own_decimal_mark(read):
    form = '"{t}";"{temp}";"{press:,}";"{u}"'
    german = lines(form, rows=SECOND).translate(str.maketrans(".,", ",."))
    header = HEADER.replace(",", ";")
    assert_runs(read(header + lines(form, rows=FIRST), header + german), FIRST, SECOND)


def test_a_workbook_cell_may_hold_spaces(tmp_path):
    pytest.importorskip("openpyxl")
    press = [f"{value:,.0f}".replace(",", " ") for value in PRESS]
    pd.DataFrame({"temp": TEMP, "press": press, "u": U}).to_excel(tmp_path / "log.xlsx")
    assert_runs(read_log(tmp_path / "log.xlsx", "u"))


TWO_DEVICES = "".join(f"{d},temp,{{t}},{{temp}}\n{d},u,{{t}},{{u}}\n" for d in "AB")
REFUSED = {
    r"temp \(°C\)', but .*temp \(°F": [f"{HEADER}s,°{u},hPa,%\n{lines()}" for u in "CF"],
    r"temp \(C\)', but .*temp \(F": [
        HEADER + lines(f"{{t}},{{temp}} {unit},{{press}},{{u}}") for unit in "CF"
    ],
    "no file has all of temp, T1, T2": [
        HEADER.replace("temp", n) + lines() for n in ("temp", "T1", "T2")
    ],
    "line 122 is a header unlike the first": [HEADER + lines() + "time,press,temp,u\n" + lines()],
    "records for several 'device' at once": ["device,tag,time,value\n" + lines(TWO_DEVICES)],
    "in column 'press' may have a decimal or a thousands": [
        "press;u\n" + lines("{press:,};{t}").replace(",", ".")
    ],
    "holds free text": [HEADER + lines("{t},{temp},{press},{u}*4F")],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_ambiguous_is_refused(read, message):
    with pytest.raises(ValueError, match=message):
        read(*REFUSED[message], skip_bad_rows=True)


def test_a_line_that_has_lost_a_cell_shifts_no_reading(read):
    rows = lines("{temp} {press} {u} 1.5").splitlines(keepends=True)
    rows[60] = rows[60].split(" ", 1)[1]
    log = read("temp press u spare\n" + "".join(rows), state="temp,press", skip_bad_rows=True)
    assert_runs(log, FIRST, SECOND[1:])


def rig(**columns):
    return pd.DataFrame({"temp": TEMP, "press": PRESS, "u": U} | columns)


@pytest.mark.parametrize("code", [0, -127, 85, 255])
def test_a_sensor_that_drops_out_gives_no_reading(code):
    log = rig(temp=np.where(ALL == 60, code, TEMP))
    with pytest.raises(ValueError, match=f"row 60, column 'temp' holds '{code}.0', which stands"):
        read_log(log, "u")
    assert_runs(read_log(log, "u", skip_bad_rows=True), FIRST, SECOND[1:])
    assert code in read_log(log, "u", no_guess="codes").observations


def test_a_long_stop_is_kept_and_named_but_an_unplugged_probe_is_not(capsys):
    flow = np.where(ALL // 10 == 6, 0, 40 + np.sin(ALL))
    assert len(read_log(rig(flow=flow), "u", verbose=True)) == 119
    assert "flow leaps to 0 on row 60" in capsys.readouterr().out
    with pytest.raises(ValueError, match="10 bad cells"):
        read_log(rig(flow=np.where(flow, flow, -127)), "u")


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize(("off", "on"), [(0, 1), ("off", "on")])
def test_a_zero_that_the_action_causes_is_a_reading(lag, off, on):
    relay = np.where(ALL == 60, off, on)
    amps = np.where(60 + lag == ALL, 0, 8 + np.sin(ALL) / 50)
    assert len(read_log(rig(amps=amps, u=relay), "u")) == 119


def test_runs_that_start_from_zero_do_not_drop_out():
    flow = np.where(ALL % 60 < 2, 0, 40 + np.sin(ALL))
    assert len(read_log(rig(flow=flow, run=ALL // 60), "u")) == 118


@pytest.mark.parametrize(
    ("name", "good", "other"),
    [
        ("Part quality", "good", "bad"),
        ("air_quality", "Good", "Moderate"),
        ("status", "good", "warning"),
        ("Q", 192, 150),
    ],
)
def test_the_rigs_own_quality_leaves_out_no_row(name, good, other):
    assert len(read_log(rig(**{name: np.where(ALL % 9, good, other)}), "u")) == 119


@pytest.mark.parametrize("sensor", ["T", "Ts"])
def test_a_temperature_is_not_the_actions_clock(sensor):
    log = read_log(pd.DataFrame({sensor.lower(): ALL, "press": PRESS, sensor: TEMP, "u": U}), "u")
    assert (log.names, len(log)) == (("press", sensor), 119)


@pytest.mark.parametrize(
    ("name", "times", "period", "unit"),
    [
        ("time", (0.375 + ALL / 8640).round(9), 10, "days"),
        ("time", 45_000 + ALL / 60, 1 / 60, "seconds"),
        ("time", 740_000 + ALL / 30, 1 / 30, "seconds"),
        ("time", ALL / 240, 1 / 240, "seconds"),
        ("time", 638_452_224 * 10**9 + ALL * 10**7, 1, "100 ns"),
        ("time", 133_541_000 * 10**9 + ALL * 10**6, 0.1, "100 ns"),
        ("Horodatage", 1.7e9 + 2 * ALL, 2, "seconds"),
    ],
)
def test_a_clock_with_no_unit_is_read_by_its_size(name, times, period, unit, capsys):
    assert_runs(log := read_log(rig(**{name: times}), "u", verbose=True))
    assert log.period == pytest.approx(period, 1e-4)
    assert f"{name} has no unit, and is read in {unit}" in capsys.readouterr().out


def test_a_ramp_is_the_time_only_on_evidence(read, capsys):
    assert read_log(rig(**{"Duration (ms)": 20 * ALL}), "u").period == 0.02
    assert_runs(read(lines(times=1000 + 100 * ALL + ALL % 3), action="4"))
    assert "belt" in read_log(rig(belt=2.5 * ALL), "u", verbose=True).names
    assert "belt rises evenly, as a clock does" in capsys.readouterr().out


@pytest.mark.parametrize("cut", [1, 7])
def test_a_capture_may_open_in_mid_line(read, cut):
    content = lines("{press},{t},{temp},{u}", rows=ALL[:1])[cut:]
    content += lines("{press},{t},{temp},{u}", rows=ALL[1:])
    assert_runs(read(content, action="4", state="3,1"), ALL[1:])


@pytest.mark.parametrize("cut", [1, 2])
def test_a_capture_may_open_in_mid_row(read, cut):
    assert_runs(read(lines(PAIRS).split("\n", cut)[-1]), ALL[1:])
    greeted = "Ready\n" + lines("u: {u}\ntemp: {temp}\npress: {press}") + "u: 7\n"
    assert_runs(read(greeted))


def test_a_last_column_of_text_is_lost_only_if_it_is_seldom_so(read):
    rows = lines("{t},{temp},{press},{u},heating").splitlines(keepends=True)
    header = HEADER.replace("u\n", "u,note\n")
    assert_runs(read(header + lines(rows=ALL[:20]) + "".join(rows[20:])))
    rows[60] = "60,1000,50,7\n"
    with pytest.raises(ValueError, match="line 62, column 'note' has no value"):
        read(header + "".join(rows))


def test_formulas_that_were_never_calculated_are_refused(tmp_path):
    pytest.importorskip("openpyxl")
    rig(kelvin=[f"=A{i + 2}+273" for i in ALL]).to_excel(path := tmp_path / "a.xlsx", index=False)
    with pytest.raises(ValueError, match="the formulas from D2 on have no stored values"):
        read_log(path, "u")
    assert_runs(read_log(path, "u", "temp,press"))
    rig(spare=None).to_excel(path, index=False)
    assert_runs(read_log(path, "u"))
