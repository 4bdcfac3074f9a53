"""What all readers share, shown on connections."""

import gzip
import json
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import json_values, write_lines

from secjev import DataError
from secjev.packs.connections import connection_state, read_connections
from secjev.packs.logons import read_logons
from secjev.packs.reading import cells
from secjev.packs.reading.tally import Tally
from secjev.packs.reading.times import Calendar
from secjev.packs.tool_results import read_tool_results
from secjev.packs.traffic import read_windows
from secjev.packs.updates import read_updates
from secjev.packs.vehicles import read_beacons
from secjev.packs.votes import read_views

FIELDS = "ts id.orig_h id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state".split()  # noqa: SIM905
ROWS = [
    [1700000000.5, "192.0.2.1", "192.0.2.9", 80, "tcp", "http", 0.25, 310, 1480, "SF"],
    [1700000001.0, "192.0.2.2", "192.0.2.9", 23, "tcp", None, None, None, None, "S0"],
]
OBJECTS = [{key: value for key, value in zip(FIELDS, row, strict=True) if value is not None} for row in ROWS]
READERS = [read_connections, read_logons, read_tool_results, read_windows, read_updates, read_beacons, read_views]


def table(separator, header=FIELDS):
    return "".join(separator.join("-" if c is None else str(c) for c in row) + "\n" for row in [header, *ROWS])


ZEEK = "#separator \\x09\n#path\tconn\n#fields\t" + table("\t") + "#close\t2023\n"
LINES = "".join(json.dumps(item) + "\n" for item in OBJECTS)


def read(tmp_path, text, tally=None):
    path = tmp_path / "conn.log"
    path.write_bytes(text.encode())
    return [connection._replace(line=0) for connection in read_connections(path, tally)]


def respelled(spell):
    return "".join(json.dumps({spell(key): value for key, value in item.items()}) + "\n" for item in OBJECTS)


def nested_id(item):
    ids = {key[3:]: value for key, value in item.items() if key.startswith("id.")}
    return {"host": "sensor", "zeek": {"id": ids, **{k: v for k, v in item.items() if not k.startswith("id.")}}}


SAVED_AS = {
    "JSON Lines": LINES,
    "array": json.dumps(OBJECTS),
    "indented array": json.dumps(OBJECTS, indent=2),
    "indented documents": "\n".join(json.dumps(item, indent=2) for item in OBJECTS),
    "array, an object a line": "[\n" + ",\n".join(map(json.dumps, OBJECTS)) + "\n]\n",
    "underscores": respelled(lambda key: key.replace(".", "_")),
    "prefixed": respelled(lambda key: f"zeek.conn.{key}"),
    "camel case": respelled(lambda key: key.title().replace(".", "").replace("_", "")),
    "nested": "".join(json.dumps(nested_id(item)) + "\n" for item in OBJECTS),
    "commas": table(","),
    "pipes": table("|"),
    "semicolons, decimal commas": table(";").replace("0.25", "0,25").replace("000.5", "000,5"),
    "quoted": '"' + table('","').replace("\n", '"\n"')[:-1],
    "padded": table(" , "),
    "Zeek with commas": ZEEK.replace("\t", ","),
    "empty cells": table(",").replace(",-", ",") + ",,,,,,,,,\n",
    "trailing separators": table(",").replace("SF\n", "SF,,\n"),
}
CHANGES = {
    "as it is": str,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "upper case": str.upper,
    "lower case": str.lower,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "title": lambda text: "Connections of the lab network\n\n" + text,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", ["Zeek", *SAVED_AS])
def test_a_file_as_users_save_it_reads_like_the_clean_one(tmp_path, form, change):
    clean, tally = read(tmp_path, ZEEK), Tally()
    assert read(tmp_path, CHANGES[change](SAVED_AS.get(form, ZEEK)), tally) == clean
    assert (tally.used, tally.skipped, tally.damaged) == (2, 0, 0)
    assert (clean[0].port, clean[0].duration, clean[1].state, clean[1].service) == (80, 0.25, "S0", None)


def test_gzip_joined_files_and_line_numbers(tmp_path):
    path = tmp_path / "conn.log.gz"
    path.write_bytes(gzip.compress((ZEEK * 2).encode()))
    assert [connection.line for connection in read_connections(path)] == [4, 5, 10, 11]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="can't be read"):
        list(read_connections(path))


def test_elastics_schema(tmp_path):
    shipped = {
        "@timestamp": "2023-11-14T22:13:20.500Z",
        "source": {"ip": "192.0.2.1", "packets": 6, "bytes": 630},
        "destination": {"ip": "192.0.2.9", "port": 80, "packets": 5, "bytes": 1750},
        "network": {"transport": "tcp", "protocol": "http"},
        "event": {"duration": 250_000_000},
        "zeek": {"connection": {"state": "SF"}},
    }
    [connection] = read(tmp_path, json.dumps(shipped))
    assert connection[1:9] == (1700000000.5, "192.0.2.1", "192.0.2.9", 80, "tcp", "http", "SF", 0.25)
    assert connection_state(connection)["sent"] == {"packets": 6, "bytes": 630}


@pytest.mark.parametrize(
    ("sent", "received", "state"),
    [
        ("02", "00", "S0"),
        ("02", "14", "REJ"),
        ("1b", "1b", "SF"),
        ("1e", "1a", "RSTO"),
        ("1a", "1a", "S1"),
        ("10", "10", "OTH"),
    ],
)
def test_suricata_flows_take_zeeks_terms(tmp_path, sent, received, state):
    times = {"start": "2023-11-14T23:13:20.000000+0100", "end": "2023-11-14T23:13:22.500000+0100"}
    sizes = {"pkts_toserver": 2, "pkts_toclient": 1, "bytes_toserver": 148, "bytes_toclient": 54}
    flow = {"event_type": "flow", "src_ip": "192.0.2.1", "dest_ip": "192.0.2.9", "proto": "TCP", "app_proto": "tls"}
    flow |= {"flow": times | sizes, "tcp": {"tcp_flags_ts": sent, "tcp_flags_tc": received, "state": "closed"}}
    tally = Tally()
    [connection] = read_connections(write_lines(tmp_path / "eve.json", [{"event_type": "stats"}, flow]), tally)
    assert (connection.time, connection.duration, connection.service, connection.state) == (
        1700000000,
        2.5,
        "ssl",
        state,
    )
    assert (connection.ip_bytes_sent, tally.used, tally.skipped) == (120, 1, 1)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (ZEEK.replace("\t310", ""), "line 4: 9 columns"),
        (ZEEK.replace("310", "many"), "line 4: 'many' is not a number"),
        (table(";").replace("0.25", "1,250"), "line 2: the comma in '1,250'"),
        (LINES[20:], "line 1: not valid JSON"),
        (LINES.replace('"SF"}', '"SF"'), "line 1: not valid JSON"),
        ('{"other": 1}\n' + LINES.partition("\n")[2], "line 1: not a record"),
    ],
    ids=range(6),
)
def test_a_damaged_record_is_reported_with_its_line_and_the_rest_is_read(tmp_path, text, place):
    messages = []
    assert len(read(tmp_path, text, Tally(messages.append))) == 1
    assert len(messages) == 1
    assert f"conn.log, {place}" in messages[0]
    with pytest.raises(DataError, match=place):
        read(tmp_path, text)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("text", ["name,age\nana,3\n", "Dear diary\n", '{"name": "ana"}\n', "\x00\x01\x02"])
def test_an_unknown_format_is_an_error_and_never_an_empty_result(tmp_path, reader, text):
    (tmp_path / "f").write_text(text)
    with pytest.raises(DataError, match=r"known format|no readable record"):
        list(reader(tmp_path / "f", Tally([].append)))


@pytest.mark.parametrize("reader", READERS)
@given(st.lists(json_values.map(json.dumps) | st.text() | st.sampled_from([*ZEEK.split("\n"), *LINES.split("\n")])))
def test_any_text_is_accounted_for_or_refused(tmp_path_factory, reader, lines):
    path = tmp_path_factory.getbasetemp() / "fuzz"
    path.write_text("\n".join(lines), encoding="utf-8")
    messages = []
    tally = Tally(messages.append)
    try:
        records = list(reader(path, tally))
    except DataError as error:
        assert str(path) in str(error)
    else:
        assert (len(records), len(messages)) == (tally.used, tally.damaged)


@pytest.mark.parametrize("form", ["Zeek", "JSON Lines", "indented documents"])
def test_memory_does_not_grow_with_the_file(tmp_path, form):
    peaks = []
    for copies in (500, 5000):
        (tmp_path / "f").write_text((SAVED_AS.get(form, ZEEK) + "\n") * copies)
        tracemalloc.start()
        assert sum(1 for _ in read_connections(tmp_path / "f")) == 2 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@given(st.datetimes(datetime(2001, 1, 1), datetime(2037, 1, 1)).map(lambda d: d.replace(microsecond=0, tzinfo=UTC)))
def test_spellings_of_a_time_agree_or_are_called_ambiguous(moment):
    stamp = moment.timestamp()
    plain = [stamp, str(int(stamp * 1000)), f"/Date({int(stamp * 1000)})/", moment.isoformat()]
    plain += [f"{moment:{style}}" for style in ("%Y/%m/%d %H:%M:%S", "%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p")]
    assert {Calendar().seconds(spelling) for spelling in plain} == {stamp}
    for spelling in (f"{moment:%d.%m.%Y %H:%M:%S}", f"{moment:%m/%d/%Y, %I:%M:%S %p}"):
        if moment.day > 12 or moment.day == moment.month:
            assert Calendar().seconds(spelling) == stamp
        else:
            with pytest.raises(ValueError, match="swapped"):
                Calendar().seconds(spelling)


@given(st.integers(0, 10**12))
def test_grouped_counts_are_read_whole(value):
    assert {cells.count(f"{value:,}".replace(",", mark)) for mark in ("", ",", ".", " ", "'")} == {value}
