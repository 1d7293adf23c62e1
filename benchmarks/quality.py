"""What recall finds on LoCoMo, and what the key-line rules keep. `python -m benchmarks.quality` runs only these."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import orjson

from benchmarks import key_lines
from benchmarks.timing import THROUGHLINE, Row, finish

# LoCoMo's licence keeps it out of this repository.
SHARED = Path(__file__).resolve().parents[2] / "shared"
SCORER, LOCOMO = SHARED / "bench/locomo.py", SHARED / "locomo/locomo-dev.json"

FIGURES = {"hit@1": "hit@1", "hit@5": "hit@5", "turn_recall@10": "turn recall@10"}
# For each value of `semantic_model`: its title, and the targets of the figures above.
MODELS = {
    "off": ("default install", (78, 95.4, 80)),
    "default": ('`semantic_model = "default"`', (None, None, None)),
    "precise": ('`semantic_model = "precise"`', (82, 96, 83)),
}


def measure(scratch, size=None, seed=None, *, models=tuple(MODELS)):
    """The data is fixed, so the size and the seed that every section is given do not matter."""
    yield from key_line_rows()
    for model in models:
        if reason := why_not(model):
            print(f"LoCoMo, {MODELS[model][0]}: skipped, as {reason}", file=sys.stderr)
        else:
            yield from locomo_rows(scratch, model)


def key_line_rows():
    for name, title, targets in (("held_out", "held out", (98, 90)), ("tuning", "used for tuning", (None, None))):
        facts, noise, lost, kept = key_lines.score(key_lines.REPLIES / f"{name}.toml")
        outcomes = (("facts kept", facts, lost), ("noise dropped", noise, kept))
        for (what, labelled, wrong), target in zip(outcomes, targets, strict=True):
            right, count = len(labelled) - len(wrong), len(labelled)
            yield Row(
                f"key lines, {title}: {what}", 100 * right / count, target, "%", f"{right} of {count}", at_least=True
            )


def why_not(model):
    if not (SCORER.exists() and LOCOMO.exists()):
        return f"{SHARED} does not hold the data and its scorer"
    return "the semantic extra is not installed" if model != "off" and not find_spec("onnxruntime") else None


def locomo_rows(scratch, model):
    """The default store and rules are measured, whatever this user has set."""
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("THROUGHLINE_", "OPENCLAW_"))
    }
    variables |= {"THROUGHLINE_SEMANTIC_MODEL": model, "THROUGHLINE_CONFIG_DIR": str(scratch)}
    scores = orjson.loads(
        finish([sys.executable, SCORER, LOCOMO, "--command", THROUGHLINE], env=variables, stdout=subprocess.PIPE)
    )
    title, targets = MODELS[model]
    for (key, name), target in zip(FIGURES.items(), targets, strict=True):
        yield Row(
            f"LoCoMo, {title}: {name}",
            100 * scores[key],
            target,
            "%",
            f"{scores['questions']} questions",
            at_least=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument(
        "--model", nargs="+", choices=MODELS, default=MODELS, help="default: all; precise takes minutes"
    )
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(Path(folder), models=parser.parse_args().model):
            print(row, flush=True)
