"""A real gateway with a scripted model and chat service. The tests assert on what the model received."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.rig import Gateway, Group, Person, find_release, wait_until
from tests.rig.config import GATEWAY_TOKEN
from tests.rig.isolation import is_isolated
from tests.rig.rpc import RpcClient, RpcError

OWNER, ADA, BEN = Person(8100, "Ines"), Person(8101, "Ada"), Person(8102, "Ben")
CREW = Group(-1008109, "Crew")


class Site(Gateway):
    @property
    def environment(self):
        return {"HOME": str(self.home), "PATH": os.environ["PATH"], "THROUGHLINE_HOME": str(self.home / "memory")}

    def reconnect(self):
        """A restart of the gateway from within drops its clients."""
        self.rpc = wait_until(self._connection, "the gateway to answer", timeout=120, interval=0.2)
        self._running.callback(self.rpc.close)

    def _connection(self):
        with suppress(ConnectionError, RpcError):
            return RpcClient(self._port, GATEWAY_TOKEN)
        return None

    def throughline(self, *arguments, code=0):
        if arguments[0] in ("setup", "control"):
            arguments = (*arguments, "--openclaw", str(self.release.executable))
        command = [sys.executable, "-m", "throughline", *arguments]
        result = subprocess.run(command, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout

    def set_up(self, *options):
        self.stop()
        output = self.throughline("setup", *options)
        self.start()
        return output

    def silent_job(self, agent, name, result):
        return self.run_cron(self.add_cron(agent, name, f"Run {name}."), result)


@contextmanager
def site(tmp_path_factory, **options):
    if not find_release() or not is_isolated():
        pytest.skip("needs OpenClaw and a loopback-only namespace: run `make e2e`")
    with Site(tmp_path_factory.mktemp("home"), owner=OWNER, chats=[ADA, BEN, CREW], **options) as running:
        yield running


def injected(script):
    """Return the memory block in the turn's first request."""
    return "".join(
        re.findall(r"(?s)<throughline-memory>\n.*?</throughline-memory>", script.requests[0].unanswered("user"))
    )
