"""Tables, targets and a chart from the benchmark's results: `python -m benchmarks.comparison.report RESULTS`.

With `--page`, the tables replace what stands between that page's two `<!-- benchmark -->` lines, and the chart is
written beside it.
"""

import argparse
import json
import operator
from pathlib import Path

NAMES = {
    "maskgate": "maskgate",
    "polars": "Polars with polars-hash",
    "duckdb": "DuckDB",
    "pyarrow": "pyarrow, hmac.new per row",
    "spark": "PySpark Python UDF",
    "floor": "Read and write only",
}
PEERS = ("polars", "duckdb", "pyarrow", "spark")
CASES = ("repeated", "distinct")
MARK = "<!-- benchmark -->"
# The ingest function as it is deployed, at the list price for Arm in us-east-1.
LAMBDA_MEGABYTES = 3008
MEGABYTES_PER_CORE = 1769
DOLLARS_PER_GIGABYTE_SECOND = 0.0000133334
_TESTS = {"under": operator.lt, "at most": operator.le, "at least": operator.ge}


def dollars_per_terabyte(figures):
    """Lambda's compute alone, if its cores were as fast as this machine's."""
    seconds = max(figures["wall"], figures["cpu"] * MEGABYTES_PER_CORE / LAMBDA_MEGABYTES)
    return seconds * LAMBDA_MEGABYTES / 1024 * DOLLARS_PER_GIGABYTE_SECOND * 1e12 / figures["bytes"]


def _goals(results):
    """Each target's name, how to work out its figure, and its bound."""

    def ratio(case, figure, one, other):
        return lambda: results["peers"][case][one][figure] / results["peers"][case][other][figure]

    def lead_on_spark(case):
        return lambda: results["peers"][case]["spark"]["work"] / results["peers"][case]["maskgate"]["wall"]

    def at_scale(case, figure, per=None):
        large = lambda: results["scale"][case]["maskgate"][figure]  # noqa: E731
        return lambda: large() / (results["peers"][case]["maskgate"][per] if per else 1)

    def million(technique, figure):
        found = results.get("techniques", {}).get(technique, {})
        return lambda: (found if found["rows"] == 1_000_000 else {})[figure]

    for peer in PEERS:
        yield f"Repeated: CPU ÷ {NAMES[peer]}", ratio("repeated", "cpu", "maskgate", peer), "under", 1
    yield "Repeated: times faster than Spark, less its start-up", lead_on_spark("repeated"), "at least", 8
    yield f"Distinct: CPU ÷ {NAMES['polars']}", ratio("distinct", "cpu", "maskgate", "polars"), "at most", 2
    yield "Distinct: CPU ÷ DuckDB", ratio("distinct", "cpu", "maskgate", "duckdb"), "under", 1
    yield "Distinct: times faster than Spark, less its start-up", lead_on_spark("distinct"), "at least", 3
    for case in CASES:
        yield f"Ten times the rows, {case}: times as long", at_scale(case, "wall", "wall"), "at most", 11
        yield f"Ten times the rows, {case}: peak MB", at_scale(case, "megabytes"), "under", 600
    yield "A million distinct values, `encrypt`: CPU seconds", million("encrypt", "cpu"), "at most", 2
    yield "A million distinct values, vault tokens: seconds", million("token", "wall"), "at most", 15
    yield "Importing the ingest handler: seconds", lambda: results["import"]["wall"], "under", 1


def targets(results):
    for name, work_out, test, bound in _goals(results):
        try:
            figure = work_out()
        except KeyError:
            yield name, f"{test} {bound}", "", "not measured"
        else:
            yield name, f"{test} {bound}", f"{figure:.2f}", "met" if _TESTS[test](figure, bound) else "MISSED"


def _table(title, header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _seconds(figures, name):
    """The median, then the least and the most."""
    runs = [run[name] for run in figures["runs"]]
    return f"{figures[name]:.1f}" + (f" ({min(runs):.1f}–{max(runs):.1f})" if len(runs) > 1 else "")


def _contenders(case, found):
    def row(name, figures):
        wall = _seconds(figures, "wall")
        wall += f"; {_seconds(figures, 'work')} less start-up" if "work" in figures else ""
        return NAMES[name], _seconds(figures, "cpu"), wall, f"{figures['megabytes']:,.0f}"

    any_one = next(iter(found.values()))
    return _table(
        f"{any_one['rows']:,} rows, {case} ({any_one['bytes'] / 1e6:,.0f} MB)",
        ("", "CPU seconds", "Wall seconds", "Peak MB"),
        [row(name, found[name]) for name in NAMES if name in found],
    )


def _speed(figures):
    """Without the command's start, which a warm function does not pay."""
    seconds = figures["wall"] - figures["startup"]
    if seconds < 0.05:
        return "too quick to tell"
    speed = round(figures["rows"] / seconds)
    return f"{round(speed, 2 - len(str(speed))):,}"


def markdown(results):
    sections = [_table("Targets", ("", "Target", "Measured", ""), targets(results))]
    for part in ("peers", "scale"):
        sections += [_contenders(case, found) for case, found in results.get(part, {}).items()]
    for part, title in (("techniques", "Technique"), ("formats", "Format")):
        rows = [
            (name, f"{one['rows']:,}", _seconds(one, "cpu"), _seconds(one, "wall"), _speed(one))
            for name, one in results.get(part, {}).items()
        ]
        header = (title, "Rows", "CPU seconds", "Wall seconds", "Rows a second, less start-up")
        sections += [_table(f"{title}s", header, rows)] if rows else []
    priced = {
        f"Parquet, {case}": found["maskgate"]
        for case, found in (results.get("peers", {}) | results.get("scale", {})).items()
        if "maskgate" in found
    } | {f"{name}, distinct": one for name, one in results.get("formats", {}).items() if name != "Parquet"}
    rows = [(name, f"${dollars_per_terabyte(one):.2f}") for name, one in priced.items()]
    sections += [_table("Lambda compute", ("Input", "Per terabyte of input"), rows)] if rows else []
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    runs = ", ".join(f"{part} {count}" for part, count in results["runs"].items())
    return "\n".join(
        [
            *sections,
            f"Medians, with the range in brackets, on {results['machine']}, with {versions}. Runs: {runs}.\n",
        ]
    )


def chart(results):
    """CPU seconds as bars, on one scale."""
    cases = results["peers"]
    longest = max(one["cpu"] for found in cases.values() for one in found.values())
    shapes, y = [], 8
    for case, found in cases.items():
        rows = next(iter(found.values()))["rows"]
        title = f"CPU seconds to mask {rows:,} rows, {case} values (less is better)"
        shapes.append(f'<text x="12" y="{y + 18}" font-weight="bold">{title}</text>')
        y += 30
        for name, one in sorted(found.items(), key=lambda item: item[1]["cpu"]):
            width = 440 * one["cpu"] / longest
            colour = {"maskgate": "#0b62c4", "floor": "#d0d5db"}.get(name, "#8a939e")
            shapes += [
                f'<text x="200" y="{y + 14}" text-anchor="end">{NAMES[name]}</text>',
                f'<rect x="210" y="{y}" width="{width:.1f}" height="18" fill="{colour}"/>',
                f'<text x="{216 + width:.1f}" y="{y + 14}">{one["cpu"]:.1f}</text>',
            ]
            y += 24
        y += 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" viewBox="0 0 700 {y}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">\n<title>CPU seconds by tool</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path, help="such as docs/performance.md")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    if arguments.page is None:
        print(markdown(results))
        return
    pieces = arguments.page.read_text().split(MARK)
    if len(pieces) != 3:
        raise SystemExit(f"{arguments.page} needs two lines that read {MARK}.")
    arguments.page.with_suffix(".svg").write_text(chart(results))
    arguments.page.write_text(MARK.join([pieces[0], f"\n\n{markdown(results)}\n", pieces[2]]))


if __name__ == "__main__":
    main()
