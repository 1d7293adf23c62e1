"""Replay a run, keep the replay as a run of its own, and say where it parts from the original."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from throughline.config import Settings
from throughline.errors import ThroughlineError
from throughline.files import locked
from throughline.model import Json
from throughline.pipeline.intake import toolkit_for
from throughline.pipeline.recordings import SCRATCH_LOCK, SCRATCH_PREFIX
from throughline.recorder import steps
from throughline.recorder.archive import ID_LENGTH, Archive, name_of
from throughline.recorder.comparing import compare
from throughline.recorder.masking import RunMasker
from throughline.recorder.replay.player import Plan, Player
from throughline.recorder.replay.proxy import CLOSING, Proxy, serving
from throughline.recorder.replay.scratch import Host, Provider, Scratch
from throughline.sources.installation import Installation

_REPORTED = ("id", "replay_of", "checkpoint", "mode", "status", "error", "reply", "delivered")


def replay(archive: Archive, settings: Settings, original: Json, plan: Plan, find_host: Callable[[], Host]) -> Json:
    player, host = Player(original, plan), find_host()
    masker = RunMasker(toolkit_for(settings.config_dir).secrets)
    provider = None
    if plan.live:
        config = Installation.find(settings.state_dir or archive.workspace.manifest.get("state_dir", "")).config
        provider = Provider.of(player.settings["provider"], config)
        masker.learn_config(config | provider.variables)
    with _scratch_folder(archive) as folder:
        scratch = Scratch(folder, host, provider)
        version = scratch.version()
        delivered = play(Proxy(player), scratch, player.settings.get("context_tokens"))
    run = masker(player.run(os.urandom(ID_LENGTH // 2).hex(), version) | {"delivered": delivered})
    if not archive.save(run, only_beside=name_of(original)):
        raise ThroughlineError(f"run {original['id']} was forgotten or expired meanwhile, so its replay is not kept")
    run = archive.load(name_of(run))
    played = [(number, step) for number, step, _ in steps.walk(run["steps"]) if not step.get("copied")]
    return {
        **{name: run[name] for name in _REPORTED},
        "unanswered": [
            {"step": number, "tool": step["tool"], "arguments": step["arguments"]}
            for number, step in played
            if step.get("source") == "unanswered"
        ],
        "stale_from": next((number for number, step in played if step.get("stale")), None),
        "unused_fixtures": player.answers.unused,
        "diff": compare(original, run),
    }


def play(proxy: Proxy, scratch: Scratch, window: int | None, *, self_test: bool = False) -> str:
    """Return what OpenClaw would have delivered."""
    with serving(proxy) as address:
        delivered = scratch.run(address, window, self_test=self_test)
    if proxy.refusal or not proxy.played:
        why = proxy.refusal or "it ended the turn early"
        raise ThroughlineError(
            f"this OpenClaw cannot replay, as {why}; no tool was called. Try another with --openclaw"
        )
    return "" if delivered == CLOSING else delivered


@contextmanager
def _scratch_folder(archive: Archive) -> Iterator[str]:
    """Among the recordings, where retention and `forget` find it if this process is killed."""
    with ExitStack() as stack:
        with archive.changing():
            folder = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=archive.path)
            stack.enter_context(locked(os.path.join(folder, SCRATCH_LOCK)))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
