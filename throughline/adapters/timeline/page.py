"""Fill the page's template. Every value is escaped on its way in, and only the page's own style and script may run."""

import re
from base64 import b64encode
from collections import Counter
from datetime import date, datetime, tzinfo
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from throughline.adapters.timeline.chart import lay_out
from throughline.adapters.timeline.gathering import MAX_DAYS, gather, has_failed
from throughline.model import KINDS, Json
from throughline.recall.library import Library
from throughline.recorder import showing, wording

MAX_TEXT = 1000
MAX_RUNS, MAX_STEPS = 50, 40  # of the recorded runs in a timeline
MAX_OWN_STEPS, MAX_OWN_TEXT = 400, 300_000  # on a run's own page
# Controls but tab and newline, Unicode's line breaks, what overrides the direction of text, and what UTF-8 cannot hold.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def render(library: Library, since: str, runs: list[Json] | None = None) -> bytes:
    """`runs` are recorded runs to list as well."""
    timeline = gather(library, since)
    return _fill(
        "page.html",
        library.zone,
        with_runs=runs is not None,
        **timeline._asdict(),
        agent=library.agent,
        zone=library.zone or timeline.end.astimezone().tzname(),
        chart=lay_out(timeline) if timeline.days else None,
        totals=sum((day.counts for day in timeline.days), Counter[str]()),
        kinds=KINDS,
        max_days=MAX_DAYS,
        capped=any(day.counts.total() > len(day.listed) for day in timeline.days),
        runs=runs and list(map(showing.timeline, runs)),
        max_runs=MAX_RUNS,
        max_steps=MAX_STEPS,
        max_text=MAX_TEXT,
    )


def render_run(run: Json, zone: tzinfo | None) -> bytes:
    shown, texts = showing.timeline(run), showing.all_items(run)
    return _fill(
        "run.html", zone, with_runs=True, run=shown, texts=texts, max_steps=MAX_OWN_STEPS, max_text=MAX_OWN_TEXT
    )


def _fill(template: str, local: tzinfo | None, *, with_runs: bool, **values: object) -> bytes:
    style, script = _asset("page.css") + _asset("runs.css") * with_runs, _asset("filter.js")
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "local": lambda at: datetime.fromisoformat(at).astimezone(local),
        "day": date.fromisoformat,
        "number": "{:,}".format,
        "percent": "{:.2f}%".format,
        "shortened": _shortened,
        "entry": wording.entry_of,
        "facts": wording.facts_of,
    }
    environment.tests["failed"] = has_failed
    page = environment.get_template(template).render(
        values, style=style, script=script, style_hash=_hash(style), script_hash=_hash(script)
    )
    # Done to the whole page, so that no field can be missed.
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", page).encode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"


def _shortened(text: str, limit: int = MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text):,} characters in all]"
