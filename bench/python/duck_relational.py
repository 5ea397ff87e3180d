"""DuckDB's side of `sum-*` and `join-*`. Its tables are in memory before the clock starts."""

import duckdb
from harness import ARGS, time_rounds

ROWS, KEYS = int(ARGS["rows"]), int(ARGS["keys"])
QUERIES = {
    "sum": "select sum(s::BIGINT % 1000) from (select sum(value) s from facts group by key)",
    "join": "select sum((facts.value + side.value) % 1000) from facts join side using (key)",
}

connection = duckdb.connect(config={"threads": ARGS["workers"], "preserve_insertion_order": False})
for name, key, rows in (("facts", f"i * 2654435761 % {KEYS}", ROWS), ("side", "i", KEYS)):
    if name == "facts" or ARGS["job"] == "join":
        columns = f'{key} * 1000003 "key", i "value"'
        connection.execute(f"create table {name} as select {columns} from range({rows}) t(i)")
time_rounds(lambda: int(connection.execute(QUERIES[ARGS["job"]]).fetchall()[0][0]))
