import argparse
import random
import signal
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import benchmarks
from benchmarks import commands, publishing, quality, recorder, resident, states, stores
from benchmarks.sites import SIZES

ERAS = {"jsonl": "JSONL", "sqlite": "SQLite"}
# Each section's title, its sizes, and a function of a scratch folder, a size and a seed that yields its rows.
SECTIONS = {
    **{era: (f"{name} transcripts", SIZES, partial(states.usual_shape, era)) for era, name in ERAS.items()},
    "recall": ("Recall on 10,000, 100,000 and 1,000,000 memories", SIZES, resident.measure),
    "stores": ("The other stores", ["usual", "large"], stores.measure),
    **{
        f"{shape}-{era}": (f"{name}, {title}", ["usual"], partial(measure, era))
        for shape, (title, measure) in states.SHAPES.items()
        for era, name in ERAS.items()
    },
    "commands": (
        "Commands on 100,000 and 1,000,000 memories",
        ["usual", "large"],
        partial(commands.measure, earlier={}),
    ),
    "recorder": ("The recorder, among 200 and 2,000 runs", ["small", "usual"], recorder.measure),
    "quality": ("What is kept, and what is found", ["usual"], partial(quality.measure, models=("off", "default"))),
    "precise": ("What reranking finds", ["usual"], lambda folder, size, seed: quality.locomo_rows(folder, "precise")),
}
USUAL_SECTIONS = [section for section in SECTIONS if section != "precise"]  # it alone takes many minutes


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument(
        "--section", nargs="+", choices=SECTIONS, default=USUAL_SECTIONS, help="default: all but precise"
    )
    parser.add_argument(
        "--size", nargs="+", choices=SIZES, default=SIZES, help="large is ten times usual; default: all"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="default: a fresh one")
    parser.add_argument("--publish", action="store_true", help="put what is measured into docs/benchmarks.md")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch files are removed then too
    began, failed = time.monotonic(), []
    print(f"seed {given.seed}")
    with tempfile.TemporaryDirectory(prefix="throughline-bench-") as scratch:
        for section, size in chosen(given.section, given.size):
            title, _, measure = SECTIONS[section]
            print(f"\n{title}: {size} (--section {section} --size {size}; {time.monotonic() - began:.0f} s so far)")
            rows = []
            try:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    for row in measure(Path(folder), size, given.seed):
                        print(f"  {row}", flush=True)
                        rows.append(row)
            except Exception:
                traceback.print_exc()
                failed.append(f"{section} ({size})")
            if given.publish:
                publishing.publish(
                    section, size, given.seed, rows, {name: entry[0] for name, entry in SECTIONS.items()}
                )
    print(f"\n{time.monotonic() - began:.0f} s in all")
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


def chosen(sections, sizes):
    """The commands' large size is judged by their usual one, so it brings that with it."""
    for section in sections:
        for size in SECTIONS[section][1]:
            if size in sizes or (section == "commands" and "large" in sizes):
                yield section, size


main()
