"""Times as logs spell them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_lines import SECONDS

from secjev.packs.reading.times import Calendar


@pytest.mark.parametrize(
    "spelling",
    [
        "Wed Oct 14 2026 11:12:03 GMT+0200 (Central European Summer Time)",
        "2026-10-14 04:12:03 UTC-05:00",
        "Oct 14 2026 01:12:03 PST",
        "Oct 14, 2026 @ 09:12:03.000",
        "20261014091203",
        SECONDS * 10**9,
    ],
)
def test_times(spelling):
    assert Calendar().seconds(spelling) == SECONDS


@pytest.mark.parametrize(
    "spelling", ["46309.38337", "20261014", "1.79197E+09", "2.0261E+13", "2026-10-14 09:12:03 IST"]
)
def test_an_ambiguous_time_is_refused(spelling):
    with pytest.raises(ValueError, match=r"ISO 8601|--timezone"):
        Calendar().seconds(spelling)


def test_what_settles_an_ambiguous_time():
    assert Calendar(ZoneInfo("Asia/Kolkata")).seconds("2026-10-14 14:42:03 IST") == SECONDS
    assert Calendar(day_first=True).seconds("01/10/2026 09:12:03") == SECONDS - 13 * 86_400
    calendar = Calendar()
    assert [calendar.seconds(f"10/{day}/2026 9:12:03 AM") for day in (14, 1)] == [SECONDS, SECONDS - 13 * 86_400]
    assert [calendar.capture_seconds(time) for time in ("0.5", "46309.5")] == [0.5, 46309.5]
    with pytest.raises(ValueError, match="spreadsheet"):
        Calendar().capture_seconds("46309.5")


@given(st.integers(0, 3_000), st.integers(1, 3_000), st.booleans())
def test_local_times_are_right_through_a_change_of_clocks(start, step, descending):
    zone, midnight = ZoneInfo("Europe/Berlin"), int(datetime(2026, 10, 24, 21, tzinfo=UTC).timestamp())
    times = range(midnight + start, midnight + 30_000, step + 61)[:: -1 if descending else 1]
    calendar = Calendar(zone)
    assert [calendar.seconds(f"{datetime.fromtimestamp(time, zone):%F %T}") for time in times] == list(times)
