"""DuckDB's side of `csv` and `json`. It is told the columns, so that it sniffs nothing."""

import duckdb
from harness import ARGS, time_rounds

WANTED = "shop: 'VARCHAR', units: 'BIGINT', price: 'DOUBLE'"
ALL = (
    "id: 'BIGINT', \"at\": 'TIMESTAMP', shop: 'VARCHAR', product: 'VARCHAR', units: 'BIGINT',"
    " price: 'DOUBLE', note: 'VARCHAR'"
)
CSV = f"read_csv($1, auto_detect=false, header=true, quote='\"', escape='\"', columns={{{ALL}}})"
JSON = f"read_json($1, format='newline_delimited', columns={{{WANTED}}})"

connection = duckdb.connect(config={"threads": ARGS["workers"], "preserve_insertion_order": False})
source = CSV if ARGS["file"].endswith(".csv") else JSON
query = f"select shop, sum(units * (price * 100)::BIGINT) from {source} group by shop"


def run() -> int:
    totals = connection.execute(query, [ARGS["file"]]).fetchall()
    return sum((int(shop.split("-")[1]) + 1) * cents for shop, cents in totals)


time_rounds(run)
