"""Keep the latest rows of each section in results.json, and make the table and the chart of docs/ from them."""

import re
from math import log2
from pathlib import Path

import orjson
from jinja2 import Template

from benchmarks.sites import SIZES
from benchmarks.timing import Row

_HERE = Path(__file__).parent
RESULTS, PAGE, CHART = _HERE / "results.json", _HERE.parent / "docs/benchmarks.md", _HERE.parent / "docs/benchmarks.svg"
_TABLE = r"(?s)(?<=<!-- table: written by make bench -->\n).*?(?=<!-- end of table -->)"
_CHARTED = ("jsonl", "sqlite", "recall")
_LEAST, _MOST = 1 / 16, 4  # of its target; the chart's edges


def publish(section, size, seed, rows, titles):
    """Rows that a failure kept from being measured leave their cells empty."""
    results = orjson.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    results.setdefault(section, {})[size] = {"seed": seed, "rows": rows}
    results = {name: results[name] for name in titles if name in results}
    RESULTS.write_bytes(orjson.dumps(results, tuple, orjson.OPT_APPEND_NEWLINE).replace(b"],[", b"],\n["))
    groups = {name: _by_name(sizes) for name, sizes in results.items()}
    seeds = sorted({run["seed"] for sizes in results.values() for run in sizes.values()})
    PAGE.write_text(re.sub(_TABLE, lambda _: table(groups, titles, seeds), PAGE.read_text("utf-8")), "utf-8")
    CHART.write_text(chart({titles[name]: groups[name] for name in _CHARTED if name in groups}), "utf-8")


def _by_name(sizes):
    cells = {}
    for size in SIZES:
        for row in map(Row._make, sizes[size]["rows"] if size in sizes else ()):
            cells.setdefault(row.name, {})[size] = row
    return cells


def table(groups, titles, seeds):
    verdicts = [row.verdict for group in groups.values() for cells in group.values() for row in cells.values()]
    met, missed = verdicts.count("met"), verdicts.count("missed")
    lines = [
        f"{met} of {met + missed} targets are met. Seed: {', '.join(map(str, seeds))}.\n",
        "| | Target | Small | Usual | Ten times |",
        "|---|---|---|---|---|",
    ]
    for section, group in groups.items():
        lines.append(f"| **{titles[section]}** | | | | |")
        for name, cells in group.items():
            shown = " | ".join(_cell(cells[size]) if size in cells else "" for size in SIZES)
            lines.append(f"| {name} | {_target(list(cells.values()))} | {shown} |")
    return "\n".join(lines) + "\n\n"


def _target(rows):
    *others, last = dict.fromkeys(row.target for row in rows if row.target is not None) or [None]
    if last is None:
        return ""
    text = f"{'at least ' * rows[-1].at_least}{[*others, last][0]:g} {rows[-1].unit}".strip()
    return f"{text}; {last:g} at ten times" if others else text


def _cell(row):
    verdict = {"met": "met", "missed": "**missed**", "": row.unit}[row.verdict]
    return f"{row.rounded} {verdict}" + f" ({row.detail})" * bool(row.detail)


def chart(groups):
    """Each figure as a share of its target, on a scale of doublings."""

    def across(share):
        return round(log2(min(max(share, _LEAST), _MOST) / _LEAST) / log2(_MOST / _LEAST), 3)

    lines = []
    for title, group in groups.items():
        lines.append((title, None))
        for name, cells in group.items():
            marks = [(size, across(row.figure / row.target), row.verdict) for size, row in cells.items() if row.target]
            lines += [(name.replace("`", ""), marks)] if marks else []
    ticks = [(label, across(share)) for label, share in (("1/8", 1 / 8), ("1/4", 1 / 4), ("1/2", 1 / 2), ("2 ×", 2))]
    template = Template((_HERE / "chart.svg.jinja").read_text("utf-8"), autoescape=True, trim_blocks=True)
    return template.render(lines=lines, ticks=ticks, target=across(1)) + "\n"
