"""maskgate's whole `ingest` command beside other tools, and its speed by technique and format.

Run it as `make bench ARGS="..."`, which makes the environment that holds the other tools.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from benchmarks.comparison import contenders, data, report
from benchmarks.comparison.measure import measure, medians

PROJECT = Path(".venv/bin")
FOLDER = Path("build/bench")
PARTS = ("peers", "techniques", "formats", "import", "scale")
FORMATS = {"Parquet": "parquet", "CSV": "csv", "CSV in gzip": "csv.gz", "JSON lines": "jsonl"}
# The column's settings, the kind of value, and what `--rows` is divided by.
TECHNIQUES = {
    "keep": ("mask: keep", "text", 2),
    "drop": ("mask: drop", "text", 2),
    "redact": ("mask: redact", "text", 2),
    "hash": ("mask: hash, normalize: text", "text", 2),
    "hash, phone": ("mask: hash, normalize: phone, region: GB", "phone", 20),
    "digest": ("mask: digest, reason: Benchmark", "text", 2),
    "encrypt": ("mask: encrypt", "text", 2),
    "encrypt, shared key": ("mask: encrypt, key: shared", "text", 2),
    "encrypt, subject keys": ("mask: encrypt, key: subject", "text", 20),
    "token": ("mask: token", "text", 2),
    "token, seeded uuid": ("mask: token, style: uuid, consistency: seed", "text", 2),
    "fake, first name": ("mask: fake, generator: first_name", "text", 20),
    "partial": ("mask: partial, last: 4", "text", 2),
    "generalize": ("mask: generalize, type: date, to: year", "date", 2),
    "shift": ("mask: shift, type: date, days: 30", "date", 2),
    "scrub": ("mask: scrub", "note", 2),
}


def elsewhere(function, *arguments):
    """A child's peak memory starts from its parent's, so this process never holds data."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cached(name, write, *arguments):
    path = FOLDER / name
    if not path.exists():
        draft = path.with_name(f"draft-{name}")
        elsewhere(write, draft, *arguments)
        draft.rename(path)
    return path


def orders(rows, case, form="parquet"):
    return cached(f"orders-{case}-{rows}.{form}", data.write_orders, rows, case == "repeated", form)


def values(rows, kind):
    return cached(f"values-{kind}-{rows}.parquet", data.write_values, rows, kind)


def run_maskgate(source, folder, policy=contenders.POLICY):
    """Into a new lake, so that no run finds the keys or tokens of another."""
    policies, lake = folder / "policies", folder / "lake"
    (lake / "keys").mkdir(parents=True)
    (lake / "keys" / "pepper-v1").write_text(contenders.PEPPER)
    policies.mkdir()
    (policies / "orders.yaml").write_text(policy)
    options = ["--dataset", "orders", "--policies", policies, "--lake", lake]
    return measure([PROJECT / "maskgate", "ingest", source, *options])


def run_peer(name, source, folder):
    figures = measure([sys.executable, "-m", contenders.__name__, name, source, folder])
    startup = folder / contenders.STARTUP_FILE
    return figures | ({"work": figures["wall"] - float(startup.read_text())} if startup.exists() else {})


def compare(rows, case, options):
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    source = orders(rows, case)
    runs, prints = {name: [] for name in options.contenders}, {}
    for _ in range(options.runs):
        for name in options.contenders:
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                folder = Path(scratch)
                run = run_maskgate if name == "maskgate" else partial(run_peer, name)
                runs[name].append(run(source, folder))
                tell(f"{rows:,} rows, {case}, {name}", runs[name][-1])
                if name not in ("floor", *prints):
                    output = folder / "lake" / "raw" if name == "maskgate" else folder
                    prints[name] = elsewhere(data.fingerprint, source, output)
    if any(found != next(iter(prints.values())) or found[0] != rows for found in prints.values()):
        raise SystemExit(f"The contenders' rows or keys differ: {prints}")
    return {name: medians(runs[name]) | {"rows": rows, "bytes": source.stat().st_size} for name in runs}


def alone(name, source_of, rows, policy, options):
    """maskgate on `rows` rows, and on one row to find its start-up."""

    def once(source):
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            return run_maskgate(source, Path(scratch), policy)

    source, tiny = source_of(rows), source_of(1)
    figures = medians([once(source) | {"startup": once(tiny)["wall"]} for _ in range(options.runs)])
    tell(f"{rows:,} rows, {name}", figures)
    return figures | {"rows": rows, "bytes": source.stat().st_size}


def techniques(options):
    for name, (settings, kind, share) in TECHNIQUES.items():
        subject = "subject: {column: person, kind: person}\n" if "subject" in name or name == "shift" else ""
        policy = f"{subject}columns:\n  person: {{mask: redact, type: bigint}}\n  value: {{{settings}}}\n"
        if options.only in name:
            yield name, alone(name, partial(values, kind=kind), options.rows // share, policy, options)


def formats(options):
    for name, form in FORMATS.items():
        if options.only in name:
            source_of = partial(orders, case="distinct", form=form)
            yield name, alone(name, source_of, options.rows // 2, contenders.POLICY, options)


def run_part(part, options):
    if part == "import":
        # Without the interpreter's shutdown, which is no part of a cold start.
        command = [PROJECT / "python", "-c", "import functions.ingest, os; os._exit(0)"]
        return medians([measure(command) for _ in range(options.runs)])
    if part in ("techniques", "formats"):
        return dict((techniques if part == "techniques" else formats)(options))
    rows = options.rows * (10 if part == "scale" else 1)
    return {case: compare(rows, case, options) for case in report.CASES if options.only in case}


def tell(what, figures):
    line = "{cpu:.2f} s CPU, {wall:.2f} s wall, {megabytes:.0f} MB".format_map(figures)
    print(f"{what}: {line}", file=sys.stderr, flush=True)


def surroundings():
    processor = platform.processor()
    if Path("/proc/cpuinfo").exists():
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(
            (line.partition(":")[2].strip() for line in lines if "model name" in line), processor
        )
    versions = {"Python": platform.python_version()}
    versions |= {name: version(name) for name in ("polars", "polars-hash", "duckdb", "pyspark", "pyarrow")}
    ask = [PROJECT / "python", "-c", "import pyarrow; print(pyarrow.__version__)"]
    versions["maskgate on pyarrow"] = subprocess.check_output(ask, text=True).strip()
    machine = f"{os.cpu_count()} cores of {processor} ({platform.system()}, {platform.machine()})"
    return {"machine": machine, "versions": versions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--contenders", nargs="+", choices=report.NAMES, default=list(report.NAMES))
    parser.add_argument(
        "--only", default="", help="the cases, techniques or formats whose name has this text"
    )
    parser.add_argument("--rows", type=int, default=2_000_000, help="`scale` takes ten times as many")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--results", type=Path, default=FOLDER / "results.json")
    parser.add_argument("--add", action="store_true", help="keep the other parts that the results file holds")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    results = json.loads(options.results.read_text()) if options.add else {}
    results |= {"format": 1, **surroundings()}
    for part in options.parts:
        results[part] = run_part(part, options)
        results["runs"] = results.get("runs", {}) | {part: options.runs}
        options.results.write_text(json.dumps(results, indent=2) + "\n")
    print(report.markdown(results))


if __name__ == "__main__":
    main()
