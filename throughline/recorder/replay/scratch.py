"""An OpenClaw state made for one replay: no channel, no memory, no tool but the replay's own, and no gateway."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson

from throughline.errors import ThroughlineError
from throughline.host.command import OpenClaw
from throughline.host.plugins import RECALL_SOURCE
from throughline.model import Json
from throughline.recorder.replay.proxy import CANARY, STAND_IN
from throughline.sources.loose import items, section

_PLUGIN = _PROVIDER = "throughline-replay"
_USUAL_WINDOW, _SMALLEST_WINDOW = 200_000, 32_000  # tokens; the window decides where OpenClaw cuts a result
_FOR_NODE = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")
_FOR_PROVIDERS = r"(?i).*_API_KEY|(https?|all)_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)"


class Host(NamedTuple):
    program: str | None
    timeout: int  # seconds


class Provider(NamedTuple):
    """What a live replay takes from the real installation."""

    name: str
    config: Json
    variables: dict[str, str]

    @classmethod
    def of(cls, name: str, config: Json) -> "Provider":
        own = {
            key: value for key, value in section(config, "models", "providers", name).items() if key != "localService"
        }
        given = section(config, "env") | section(config, "env", "vars") | dict(os.environ)
        prefix = re.sub(r"\W", "_", name).upper() + "_"
        named = section(own, "apiKey").get("id")
        variables = {
            key: value
            for key, value in given.items()
            if isinstance(value, str) and (re.fullmatch(_FOR_PROVIDERS, key) or key.startswith(prefix) or key == named)
        }
        return cls(name, own, {key: value for key, value in variables.items() if not key.startswith("OPENCLAW_")})


class Scratch:
    def __init__(self, folder: str, host: Host, provider: Provider | None = None) -> None:
        self._folder, self._host, self._provider = Path(folder), host, provider

    def version(self) -> str:
        return self._openclaw().version() or "unknown"

    def run(self, proxy: str, window: int | None, *, self_test: bool = False) -> str:
        """Run one turn against the proxy, and return what OpenClaw would have delivered."""
        self._write_plugin()
        (self._folder / "state").mkdir()
        config = self._config(proxy, max(window or _USUAL_WINDOW, _SMALLEST_WINDOW), self_test)
        (self._folder / "state/openclaw.json").write_bytes(orjson.dumps(config))
        # The recorded prompt stays with the proxy: OpenClaw would act on a command or a file's path in it.
        output = self._openclaw().run("agent", "--local", "--agent", "main", "--message", "Replay the run.", "--json")
        with suppress(ValueError):
            payloads = items(section(orjson.loads(output[output.index("{") :])).get("payloads"))
            return str(payloads[-1].get("text") or "") if payloads else ""
        raise ThroughlineError("`openclaw agent --json` printed no JSON: see `throughline runs capabilities`")

    def _write_plugin(self) -> None:
        folder = self._folder / "plugin"
        folder.mkdir(0o700)
        files = {name: Path(RECALL_SOURCE, name).read_bytes() for name in ("replay.js", "hooks.js")}
        package = {"name": _PLUGIN, "version": "1.0.0", "type": "module", "openclaw": {"extensions": ["./replay.js"]}}
        manifest = {
            "id": _PLUGIN,
            "activation": {"onStartup": True},
            "contracts": {"tools": [STAND_IN, CANARY]},
            "configSchema": {"type": "object"},
        }
        files |= {"package.json": orjson.dumps(package), "openclaw.plugin.json": orjson.dumps(manifest)}
        for name, data in files.items():
            (folder / name).touch(0o600)  # OpenClaw refuses a plugin that others can write
            (folder / name).write_bytes(data)

    def _config(self, proxy: str, window: int, self_test: bool) -> Json:
        model = {"id": "recorded", "name": "Recorded", "contextWindow": window, "maxTokens": 8192}
        providers = {
            _PROVIDER: {"api": "openai-completions", "baseUrl": f"{proxy}/v1", "apiKey": "none", "models": [model]}
        }
        plugins = [_PLUGIN]
        if provider := self._provider:
            providers |= {provider.name: provider.config} if provider.config else {}
            plugins += [] if "api" in provider.config else [provider.name]  # OpenClaw's own knows its models
        entry = {"proxy": proxy, "standIn": STAND_IN, "canary": CANARY, "selfTest": self_test}
        return {
            # Were OpenClaw to look for its gateway, the usual port would be the real one's.
            "gateway": {
                "mode": "local",
                "port": urlsplit(proxy).port,
                "auth": {"mode": "token", "token": secrets.token_hex(16)},
            },
            "update": {"checkOnStart": False},
            "logging": {"file": str(self._folder / "openclaw.log")},
            "models": {"providers": providers},
            "agents": {
                "defaults": {
                    "model": {"primary": f"{_PROVIDER}/recorded"},
                    "workspace": str(self._folder / "workspace"),
                    "skipBootstrap": True,
                    "timeoutSeconds": self._host.timeout,
                }
            },
            "tools": {"allow": [STAND_IN, CANARY], "toolSearch": False},
            "plugins": {
                "allow": plugins,
                "load": {"paths": [str(self._folder / "plugin")]},
                "slots": {"memory": "none"},
                "entries": {_PLUGIN: {"enabled": True, "hooks": {"allowConversationAccess": True}, "config": entry}},
            },
        }

    def _openclaw(self) -> OpenClaw:
        """The environment is built from nothing, so no variable leads to the real state or holds a channel's token."""
        (self._folder / "tmp").mkdir(exist_ok=True)
        environment = (self._provider.variables if self._provider else {}) | {
            **{name: os.environ[name] for name in _FOR_NODE if name in os.environ},
            "HOME": str(self._folder),
            "TMPDIR": str(self._folder / "tmp"),
            "OPENCLAW_DISABLE_BONJOUR": "1",
            **dict.fromkeys(
                ("NO_PROXY", "no_proxy"), f"127.0.0.1,{os.environ.get('NO_PROXY') or os.environ.get('no_proxy', '')}"
            ),
        }
        state, (program, seconds) = self._folder / "state", self._host
        remedy = "see `throughline runs capabilities`, or raise --timeout"
        return OpenClaw(
            str(state), str(state / "openclaw.json"), program, remedy, seconds, environment, str(self._folder)
        )
