"""Every query of the nexmark example, against DuckDB's answer to the same question."""

import functools
import subprocess
from pathlib import Path

import duckdb
import pytest

SHORT = "auction, bidder, price, date_time, extra"
VALID = """from auction a join bid b
    on a.id = b.auction and b.date_time between a.date_time and a.expires"""
WINNERS = f"(select id, seller, category, expires, max(price) final {VALID} group by all)"
RANKS = ("true", "price < 10000", "price >= 10000 and price < 1000000", "price >= 1000000")
BY_RANK = ", ".join(
    f"count({what}) filter ({rank})"
    for what in ("*", "distinct bidder", "distinct auction")
    for rank in RANKS
)
EUROS = "price * 0.908::decimal(4, 3)"
SQL = {
    0: f"select {SHORT} from bid",
    1: f"select auction, bidder, {EUROS}, date_time, extra from bid",
    2: "select auction, price from bid where auction % 123 = 0",
    3: """select name, city, state, a.id from auction a join person p on seller = p.id
        where category = 10 and state in ('OR', 'ID', 'CA')""",
    4: f"select category, avg(final) from {WINNERS} group by all",
    5: """select epoch_ms(date_time) // 2000 * 2000 + ahead w, auction, count(*) n
        from bid, range(2000, 10001, 2000) t(ahead) group by w, auction
        qualify n = max(n) over (partition by w)""",
    6: f"""select seller, avg(final)
        over (partition by seller order by expires, id rows 10 preceding) from {WINNERS}""",
    7: f"""select {SHORT} from bid
        qualify price = max(price) over (partition by epoch_ms(date_time) // 10000)""",
    8: """select p.id, name, reserve from person p join auction a on seller = p.id
        and epoch_ms(p.date_time) // 10000 = epoch_ms(a.date_time) // 10000""",
    9: f"""select a.*, auction, bidder, price, b.date_time, b.extra {VALID}
        qualify row_number()
            over (partition by id order by price desc, b.date_time, bidder desc) = 1""",
    10: f"select {SHORT} from bid",
    11: """with gaps as (select bidder, date_time, coalesce(date_time >= interval 10 second
            + lag(date_time) over (partition by bidder order by date_time), true) begins from bid),
        runs as (select *, sum(begins::int) over (partition by bidder order by date_time) run
            from gaps)
        select bidder, count(*), min(date_time), max(date_time) + interval 10 second
        from runs group by bidder, run""",
    13: "select auction, bidder, price, date_time, auction % 10000 from bid",
    14: f"""select auction, bidder, {EUROS} euros,
        case when hour(date_time) between 8 and 18 then 'day'
            when hour(date_time) in (7, 19) then 'other' else 'night' end,
        date_time, extra, length(extra) - length(replace(extra, 'c', ''))
        from bid where euros > 1000000 and euros < 50000000""",
    15: f"select date_time::date, {BY_RANK} from bid group by 1",
    16: f"""select channel, date_time::date, strftime(max(date_time), '%H:%M'), {BY_RANK}
        from bid group by 1, 2""",
    17: f"""select auction, date_time::date, {", ".join(f"count(*) filter ({r})" for r in RANKS)},
        min(price), max(price), avg(price), sum(price) from bid group by 1, 2""",
    18: """from bid qualify
        row_number() over (partition by bidder, auction order by date_time desc, price desc) = 1""",
    19: """from bid qualify row_number()
        over (partition by auction order by price desc, bidder, channel, url) <= 10""",
    20: "from bid b join auction a on auction = id where category = 10",
    21: """select auction, bidder, price, channel, coalesce(
            (list_position(['apple', 'google', 'facebook', 'baidu'], lower(channel)) - 1)::text,
            nullif(regexp_extract(url, '[&?]channel_id=([^&]*)', 1), '')) id
        from bid where id is not null""",
    22: """select auction, bidder, price, channel,
        split_part(url, '/', 4), split_part(url, '/', 5), split_part(url, '/', 6) from bid""",
}
EVENTS = ("--events", "30000")
TABLES = ("person", "auction", "bid")


def nexmark(*words):
    done = subprocess.run(["nexmark", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [tuple(line.split("\t")) for line in done.stdout.splitlines()]


def load(folder):
    connection = duckdb.connect()
    connection.execute("set timezone = 'UTC'")
    for table in TABLES:
        connection.execute(f"create table {table} as from read_csv('{folder}/{table}.csv')")
    return connection


loaded = functools.cache(load)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    nexmark(*EVENTS, "--write", folder)
    return folder


@pytest.fixture(scope="module")
def shuffled(generated, tmp_path_factory):
    """Saved by DuckDB in no order, spread over two days, and with text that needs quotes."""
    folder = tmp_path_factory.mktemp("shuffled")
    connection = load(generated)
    for table, column in [*((table, "date_time") for table in TABLES), ("auction", "expires")]:
        ms = f"epoch_ms({column})"
        later = (
            f"1436918400000 + {ms} + {ms} // 20000 * 25200000 + {ms} // 5000 % 4 // 3 * 86400000"
        )
        connection.execute(f"update {table} set {column} = epoch_ms({later})")
    connection.execute(
        """update bid set extra = 'a "b",' || chr(10) || extra where price % 7 = 0"""
    )
    for table in TABLES:
        connection.execute(f"copy (from {table} t order by hash(t)) to '{folder}/{table}.csv'")
    return folder


def cell(value):
    if isinstance(value, float):
        return f"{value:.3f}"
    if hasattr(value, "hour"):
        return value.replace(tzinfo=None).isoformat(" ", "milliseconds")
    return str(value).replace("\n", "\\n")


def check(folder, query, printed):
    expected = loaded(folder).execute(SQL[query]).fetchall()
    assert expected
    real = [isinstance(value, float) for value in expected[0]]
    rows = [
        [cell(float(v)) if is_real else v for v, is_real in zip(row, real, strict=True)]
        for row in printed
    ]
    assert sorted(rows) == sorted([cell(value) for value in row] for row in expected)


@pytest.mark.parametrize("query", SQL)
def test_generated_events(generated, query):
    check(
        generated, query, nexmark(*EVENTS, "--query", query, "--print", "--workers", 1 + query % 3)
    )


@pytest.mark.parametrize("query", SQL)
def test_files_in_any_order(shuffled, query):
    group = ("--workers", 64) if query % 2 else ("--workers", 3, "--processes", 2)
    check(shuffled, query, nexmark("--input", shuffled, "--query", query, "--print", *group))


def test_bids_are_written_by_day_and_minute(shuffled):
    for _ in range(2):
        printed = nexmark("--input", shuffled, "--query", 10, "--print", "--output", "bids")
    written = []
    for path in Path("bids").glob("*/*.tsv"):
        rows = [tuple(line.split("\t")) for line in path.read_text().splitlines()]
        assert {row[3][:16] for row in rows} == {
            f"{path.parent.name} {path.stem.replace('-', ':')}"
        }
        written += rows
    assert sorted(written) == sorted(printed)


def test_windows_of_processing_time_count_every_bid_once(generated):
    counts = {}
    for bidder, count in nexmark(*EVENTS, "--query", 12, "--print"):
        counts[int(bidder)] = counts.get(int(bidder), 0) + int(count)
    assert counts == dict(
        load(generated).execute("select bidder, count(*) from bid group by 1").fetchall()
    )
