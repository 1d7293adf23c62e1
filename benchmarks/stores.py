"""Each interface on each store, beside the SQLite store. PostgreSQL is a server that this starts for itself."""

from contextlib import ExitStack
from functools import partial

from benchmarks.generate import Generator
from benchmarks.sites import SIZES, Site
from benchmarks.states import EVERY_INTERFACE
from benchmarks.timing import Probe, in_turns, ratio_row
from tests import postgres_server
from throughline.config import STORES

_TARGET, _PATIENCE = 3, 2
_CAPTURE_ALL = ("capture", "--since=2020-01-01", "--max-sessions=1000000", "--max-messages=1000000000")


def measure(folder, size, seed):
    with ExitStack() as stack:
        server = postgres_server.programs() and stack.enter_context(postgres_server.running_server())
        if not server:
            print(f"{postgres_server.MISSING}, so that store is left out")
        stores = [store for store in STORES if server or store != "postgres"]
        sites = [Site(folder / store, THROUGHLINE_STORE=store) for store in stores]
        sessions = round(125 * SIZES[size])
        generators = [Generator(site.state, "jsonl", seed).write(1, sessions, turns=40) for site in sites]
        for way in (partial(_drains, server), *EVERY_INTERFACE):
            for probes in zip(*map(way, sites, generators), strict=True):
                taken = dict(
                    zip(stores, in_turns([probe._replace(patience=_PATIENCE) for probe in probes]), strict=True)
                )
                baseline = taken.pop("sqlite")
                for store, seconds in taken.items():
                    yield ratio_row(f"{store}: {probes[0].name}", seconds, baseline, "SQLite", _TARGET)


def _drains(server, site, generator):
    def capture_afresh():
        site.erase_memory()
        if site.environment["THROUGHLINE_STORE"] == "postgres":
            site.environment["THROUGHLINE_POSTGRES_URL"] = server.url(server.new_database())
        site.command(*_CAPTURE_ALL)

    def capture_a_turn():
        generator.add_turn()
        site.command("capture")

    drain = partial(site.command, "consolidate", "--drain-only")
    yield Probe("drain, all history", drain, prepare=capture_afresh, rounds=3)
    yield Probe("drain, one turn", drain, prepare=capture_a_turn, rounds=11)
    site.command("consolidate")
