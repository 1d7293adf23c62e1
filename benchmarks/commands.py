"""Every other command at 100,000 memories and at ten times as many, to show what grows faster than its job."""

import shutil
import subprocess
from functools import partial
from itertools import chain, count

import orjson

from benchmarks.filled import filled_site, key_of, session_id
from benchmarks.prose import NOUNS, Prose
from benchmarks.sites import SIZES
from benchmarks.timing import THROUGHLINE, Probe, Row, duration, in_turns

# How much longer a command may take on ten times the memories.
_FIXED, _WHOLE_STORE = 2, 15  # the second leaves room for sorting, and for caches that no longer hold it all
_PATIENCE, _MOST_ROUNDS = 2, 7
_NATIVE_FILES, _PASSAGES_PER_FILE = 300, 20


def measure(folder, size, seed, earlier):
    """`earlier` holds the seconds that each took at the usual size, and is filled in by the run at that size."""
    site, _ = filled_site(folder, size, seed)
    for probe in chain(
        _of_the_store(site), _of_the_control_plane(site, round(_NATIVE_FILES * SIZES[size]), Prose(seed))
    ):
        (seconds,) = in_turns([probe._replace(patience=_PATIENCE)])
        if size == "usual":
            earlier[probe.name] = seconds
            yield Row(probe.name, seconds * 1000, None, "ms")
        else:
            yield Row(probe.name, seconds / earlier[probe.name], probe.target, "× usual", duration(seconds))


def _command(site, line, growth, *arguments, rounds=_MOST_ROUNDS):
    """Words in capitals only name the arguments. An argument that must differ from round to round is a function."""
    words = [word for word in line.split() if not word.isupper()]

    def run():
        site.command(*words, *(argument() if callable(argument) else argument for argument in arguments))

    return Probe(f"`{line}`", run, growth, rounds=rounds)


def _of_the_store(site):
    command = partial(_command, site)

    def listed_ids(*arguments):
        return iter([memory["id"] for memory in orjson.loads(site.output(*arguments, "--json"))]).__next__

    exported, copy, numbers = site.folder / "export.jsonl", site.folder / "imported", count(1)
    (project := site.folder / "project").mkdir()

    def export():
        with exported.open("wb") as file:
            site.command("export", stdout=file)

    def import_():
        site.command("import", exported, "-w", copy, "--key", site.workspace / "hashing.key")

    yield command("status", _WHOLE_STORE)
    yield command("describe", _FIXED)
    yield command("recent", _FIXED)
    yield command("context PROMPT", _FIXED, f"When is the {NOUNS[40]} due?")
    yield command("context PROMPT --as", _FIXED, key_of(0), f"When is the {NOUNS[40]} due?")
    yield command("actions --limit 20", _FIXED)
    yield command("actions", _WHOLE_STORE)
    yield command("commitments", _WHOLE_STORE)
    yield command("commitments close ID", _FIXED, listed_ids("recall", "--type=commitment"))
    yield command("remember TEXT", _FIXED, "The spare key is with the neighbour.")
    yield command("sync", _FIXED, project)
    yield command("timeline", _WHOLE_STORE)
    yield Probe("`export`", export, _WHOLE_STORE)
    yield Probe("`import`", import_, _WHOLE_STORE, lambda: shutil.rmtree(copy, ignore_errors=True))
    yield command("consolidate", _WHOLE_STORE, rounds=1)._replace(name="`consolidate`, a year's repeats")
    yield command("consolidate", _WHOLE_STORE)._replace(name="`consolidate`, again")
    yield command("forget ID", _WHOLE_STORE, listed_ids("recall", NOUNS[0]))._replace(name="`forget ID`, preview")
    yield command("forget --session", _WHOLE_STORE, session_id(0))._replace(name="`forget --session`, preview")
    # To erase is to rewrite the store's file.
    yield command("forget --yes --session", _WHOLE_STORE, lambda: session_id(next(numbers)))
    yield command("forget --yes --person", _WHOLE_STORE, lambda: f"telegram:8{next(numbers):05}")
    yield command("forget --yes --matching", _WHOLE_STORE, lambda: NOUNS[500 + next(numbers)])
    yield command("forget --yes --secrets", _WHOLE_STORE)


def _of_the_control_plane(site, files, prose):
    """The native files grow with the store. There is no OpenClaw, whose own start would take longer than all else."""
    (folder := site.state / "workspace-agent0" / "memory").mkdir(parents=True)

    def write(number):
        passages = (f"- {prose.one_of(prose.facts)}\n" for _ in range(_PASSAGES_PER_FILE))
        (folder / f"notes-{number}.md").write_text("".join(passages))

    def verify():
        command = [THROUGHLINE, "control", "verify", "--json", "--openclaw", site.folder / "absent"]
        report = orjson.loads(subprocess.run(command, env=site.environment, stdout=subprocess.PIPE).stdout)
        failed = {check["name"] for check in report["checks"] if check["status"] == "fail"}
        if failed != {"host_version", "gateway_health"}:
            raise RuntimeError(report)

    for number in range(files):
        write(number)
    yield _command(site, "control install", _WHOLE_STORE, rounds=1)
    if orjson.loads(site.output("memory", "status", "--json"))[0]["files"] != files:
        raise RuntimeError(f"the files in {folder} are not mirrored")
    yield Probe("`control verify`", verify, _WHOLE_STORE, rounds=_MOST_ROUNDS)
    yield _command(site, "memory status", _WHOLE_STORE)
    yield _command(site, "memory sync", _WHOLE_STORE)._replace(
        name="`memory sync`, one edit", prepare=partial(write, 0)
    )
    yield _command(site, "memory search QUERY", _WHOLE_STORE, prose.question)
