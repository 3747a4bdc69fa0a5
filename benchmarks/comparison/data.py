"""Generated inputs, and checks of outputs. Call these in another process, so that the one that measures stays small."""

import json
from pathlib import Path

from benchmarks.comparison.contenders import HASHED, key_of

PEOPLE = 20_000
_BLOCK_ROWS = 125_000
_CHECKED_ROWS = 1000
_CITIES = ("Leeds", "Cardiff", "Glasgow", "Belfast", "Bristol", "York", "Norwich", "Dundee")
_STATUSES = ("placed", "paid", "shipped", "returned")


def _orders(start, stop, repeated):
    import numpy as np
    import pyarrow as pa

    random, count = np.random.default_rng(start), stop - start
    people = random.integers(PEOPLE, size=count) if repeated else np.arange(start, stop)
    ids = (people * 2_654_435_761 % 10**9 + 10**9).tolist()  # scattered, and never two alike
    seconds = 1_700_000_000 + np.arange(start, stop) + random.integers(1000, size=count)
    return pa.table(
        {
            "customer_id": ids,
            "email": [f"Person.{n}@Example.org{' ' * (n % 10 == 0)}" for n in ids],
            "national_id": [f"ID{n * 7:011}X" for n in ids],
            "name": [f"Person {n}" for n in ids],
            "order_id": np.arange(start, stop),
            "city": pa.array(_CITIES).take(people % len(_CITIES)),
            "status": pa.array(_STATUSES).take(random.integers(len(_STATUSES), size=count)),
            "quantity": random.integers(1, 20, size=count, dtype=np.int32),
            "amount": random.integers(100, 100_000, size=count) / 100,
            "ordered_at": pa.array(seconds * 10**6, pa.timestamp("us", tz="UTC")),
        }
    )


def write_orders(path: Path, rows: int, repeated: bool, form: str) -> None:
    """Ten columns. `form` is parquet, csv, csv.gz or jsonl."""
    blocks = (_orders(at, min(at + _BLOCK_ROWS, rows), repeated) for at in range(0, rows, _BLOCK_ROWS))
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    with pa.output_stream(path, "gzip" if form.endswith(".gz") else None) as file:
        if form == "jsonl":
            for row in (row for block in blocks for row in block.to_pylist()):
                file.write(f"{json.dumps(row, default=lambda moment: moment.isoformat())}\n".encode())
            return
        writer_type = pq.ParquetWriter if form == "parquet" else pyarrow.csv.CSVWriter
        with writer_type(file, _orders(0, 1, repeated).schema) as writer:
            for block in blocks:
                writer.write_table(block)


def write_values(path: Path, rows: int, kind: str) -> None:
    """The column `value`, beside a `person` for the techniques that need a subject."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = range(rows)
    notes = (
        "Order {} arrived late, so a refund was agreed.",
        "Write to person{}@example.org about the refund.",
    )
    values = {
        "text": lambda: [f"ACCOUNT-{n * 7919:012}" for n in numbers],
        "phone": lambda: [f"07700 {n:06}" for n in numbers],
        "date": lambda: pa.array([n % 20_000 for n in numbers], pa.date32()),
        "note": lambda: [notes[n % 10 == 0].format(n * 7919 + 13) for n in numbers],
    }[kind]()
    pq.write_table(pa.table({"person": numbers, "value": values}), path, row_group_size=_BLOCK_ROWS)


def fingerprint(source: Path, folder: Path) -> list[int]:
    """Equal for outputs that give every row the same keys. The first rows are checked against `hmac` too."""
    import duckdb

    first = f"order_id < {_CHECKED_ROWS}"
    keys = ", ".join(f"{name}_v1" for name in HASHED)
    output = duckdb.read_parquet(f"{folder}/**/*.parquet")
    given = duckdb.read_parquet(str(source)).filter(first).order("order_id").project(", ".join(HASHED))
    expected = [tuple(map(key_of, row)) for row in given.fetchall()]
    if output.filter(first).order("order_id").project(keys).fetchall() != expected:
        raise SystemExit("A contender's keys differ from the standard library's.")
    return list(output.aggregate(f"count(*), sum(hash(order_id, {keys}))").fetchall()[0])
