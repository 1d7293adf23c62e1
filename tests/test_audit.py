import json
import shutil

import pytest

from throughline.audit import Chain
from throughline.workspace import Workspace


@pytest.fixture
def log(site):
    site.control("install")
    for fact in ("The safe is behind the Vermeer.", "Rent is due on the 3rd.", "The van is blue."):
        site.cli("remember", fact)
    return site.workspace / "audit" / "log.jsonl"


def test_imports_stores_forgets_and_steps_are_chained_without_their_text(site, log):
    exported = site.cli("export").stdout
    site.cli("forget", "--matching", "vermeer", "--yes")
    site.cli("import", input=exported)
    site.control("activate")
    events = {entry["event"] for entry in site.audit()}
    assert events >= {"mirror.imported", "memory.stored", "memory.forgotten", "memory.imported", "control.step"}
    assert b"vermeer" not in site.cli.stored_bytes()
    assert not any(word in log.read_text() for word in ("Rent", "boiler", "MEMORY.md", "2019-03-04"))
    assert site.failing() == set()


TAMPERING = {
    "edited": lambda lines: [*lines[:2], lines[2].replace(b"memory.stored", b"memory.stoked"), *lines[3:]],
    "last edited": lambda lines: [*lines[:-1], lines[-1].replace(b'"at":"2', b'"at":"1')],
    "removed": lambda lines: lines[:2] + lines[3:],
    "first removed": lambda lines: lines[1:],
    "swapped": lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]],
    "truncated": lambda lines: lines[:-1],
    "cut within a line": lambda lines: [*lines[:-1], lines[-1][:40]],
    "emptied": lambda lines: [],
}


@pytest.mark.parametrize("tamper", TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_detected_and_a_later_entry_does_not_hide_it(site, log, tamper):
    log.write_bytes(b"".join(tamper(log.read_bytes().splitlines(keepends=True))))
    assert site.failing() == {"audit_chain"}
    site.cli("remember", "A later fact.")
    assert site.failing() == {"audit_chain"}


@pytest.mark.parametrize("forged", [False, True], ids=["deleted", "forged"])
def test_the_head_cannot_be_moved_back_without_the_key(site, log, forged):
    lines, head = log.read_bytes().splitlines(keepends=True)[:-1], log.with_name("head.json")
    log.write_bytes(b"".join(lines))
    last = {name: json.loads(lines[-1])[name] for name in ("number", "hash")}
    head.write_text(json.dumps(json.loads(head.read_text()) | last)) if forged else head.unlink()
    assert site.failing() == {"audit_chain"}
    site.cli("remember", "A later fact.")
    assert site.failing() == {"audit_chain"}


def test_a_deleted_chain_is_detected_and_a_new_one_says_that_it_is_new(site, log):
    shutil.rmtree(log.parent)
    assert site.failing() == {"audit_chain"}
    site.control("install")
    assert site.failing() == set() and site.audit()[0]["event"] == "audit.restarted"


@pytest.mark.parametrize("torn", [False, True], ids=["before the head", "within the line"])
def test_a_crash_during_an_append_leaves_the_chain_valid(site, log, torn):
    head = log.with_name("head.json").read_bytes()
    site.cli("remember", "Cut short.")
    log.with_name("head.json").write_bytes(head)
    log.write_bytes(log.read_bytes()[: -30 if torn else None])
    chain = Chain(Workspace(str(site.workspace)))
    assert chain.fault() is None
    site.cli("remember", "After the crash.")
    assert chain.fault() is None and chain.last().number == len(site.audit())
