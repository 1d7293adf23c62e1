"""The plugin's side of the recorder, in Node."""

import os
import signal

import pytest

from tests.forwarded import Conversation
from tests.recorded import errand, installation, last, recordings  # noqa: F401
from tests.rig import wait_until
from tests.rig.plugin_host import NODE, PluginHost

pytestmark = pytest.mark.skipif(not NODE, reason="node is not on PATH")


def test_with_no_agent_to_record_there_is_no_hook_and_no_child(cli):
    with PluginHost([]) as host:
        answer = host.call(errand().taken())
    assert answer["hooks"] == [] and "recorder" not in answer and not cli.workspaces.exists()


def test_only_the_named_agents_are_forwarded(cli):
    with PluginHost(["Main"]) as host:
        host.call(errand(key="agent:other:main").taken() + errand().taken())
        wait_until(lambda: recordings(cli), "the recording")
    assert os.listdir(cli.workspaces) == ["main"] and last(cli)["reply"] == "Done."


def test_a_recorder_that_hangs_holds_nothing_up_and_the_gap_is_marked(cli):
    chat = Conversation().begin("Read it all.")
    with PluginHost(["*"]) as host:
        recorder = host.call(chat.taken())["recorder"]
        os.kill(recorder, signal.SIGSTOP)
        try:
            for _ in range(40):
                host.call(chat.hook("before_agent_run", prompt="word " * 200_000).taken())
        finally:
            os.kill(recorder, signal.SIGCONT)
        wait_until(lambda: recordings(cli) and last(cli)["lost"], "the gap")
        host.call(chat.end("Done.").taken())
        wait_until(lambda: last(cli)["status"] == "ok", "the run's end")
    taken = sum(hook["hook"] == "before_agent_run" for hook in last(cli)["hooks"]) - 1
    assert taken + last(cli)["lost"] == 40 and taken <= 35


def test_a_recorder_that_cannot_start_fails_no_hook(cli, capfd):
    with PluginHost(["*"], [str(cli.home / "absent"), "bridge"]) as host:
        assert host.call(errand().taken()) and host.call(errand().taken())
    assert host.returncode == 0 and "the recorder ended (ENOENT)" in capfd.readouterr().err
