"""Mask a run's secrets. One that is recognised anywhere in the run is masked everywhere in it."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from throughline.distill.secrets import MASK, Masker, SecretFinder
from throughline.model import Json
from throughline.sources.loose import section

# The fields that hold the run together. A password such as "model" must leave them alone.
_STRUCTURE = frozenset(
    {"type", "role", "id", "call", "name", "names", "tool", "stop", "status", "source", "hooks", "subjects"}
    | {"agent", "session", "kind", "replay_of", "checkpoint", "openclaw", "mode", "provider", "model"}
)
_FREE_FORM = ("arguments", "params")  # whoever calls a tool chooses these keys
_HOLDS_SECRETS = re.compile(r"(?i).*pass(?:word|phrase)s?")
_VALUE_KEYS = ("old", "new", "current", "confirm", "value", "text")
_SHORTEST_NUMBER = 100
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"'}


class RunMasker:
    def __init__(self, finder: SecretFinder, earlier: "RunMasker | None" = None) -> None:
        """`earlier` is that of the session's last run, whose secrets may outlive their labels in a summary."""
        self._finder = finder
        self._mask: Masker = earlier._mask if earlier else Masker()
        self._searched: set[int] = set()

    def use(self, finder: SecretFinder) -> None:
        """Search everything again if the rules have changed."""
        if finder is not self._finder:
            self._finder, self._searched = finder, set()

    def learn_config(self, config: Json) -> None:
        """OpenClaw's own keys and tokens, which a tool may print with no label beside them."""
        # A local provider takes its own name for a key.
        placeholders = {name + end for name in section(config, "models", "providers") for end in ("", "-local")}
        for text in _labelled(config):
            self.learn([secret for secret in self._finder.find(text) if secret not in placeholders])

    def __call__(self, run: Json) -> Json:
        for text, spoken in texts_in(run):
            if (key := hash((text, spoken))) not in self._searched:
                self._searched.add(key)
                self.learn(self._finder.find_in_reply(text) if spoken else [])
                for form in {text, unescaped(text)}:
                    self.learn(self._finder.find(form))
        masked: Json = self._masked(run, free=False)
        return masked

    def learn(self, secrets: list[str]) -> None:
        secrets = [secret for secret in secrets if secret not in MASK]
        for _ in range(3):  # as it stands, and inside one and two layers of JSON
            self._mask.learn(secrets)
            secrets = [orjson.dumps(secret).decode()[1:-1] for secret in secrets]

    def _masked(self, value: Any, *, free: bool) -> Any:
        if isinstance(value, str):
            return self._mask_text(value)
        if isinstance(value, list):
            return [self._masked(item, free=free) for item in value]
        if not isinstance(value, dict):
            is_secret = free and type(value) is int and value >= _SHORTEST_NUMBER and str(value) in self._mask.secrets
            return MASK if is_secret else value
        if free:
            return {self._mask(name): self._masked(item, free=True) for name, item in value.items()}
        return {
            name: item
            if name in _STRUCTURE or (name == "tools" and self._is_clean(item))
            else self._masked(item, free=name in _FREE_FORM)
            for name, item in value.items()
        }

    def _mask_text(self, text: str) -> str:
        """The "n" of an escaped line break would make a short secret after it look like the end of a word."""
        if (masked := self._mask(text)).count("\\n"):
            return self._mask(masked.replace("\\n", "\\n\0")).replace("\\n\0", "\\n")
        return masked

    def _is_clean(self, tools: Any) -> bool:
        """Their schemas are most of a run, in thousands of short strings."""
        text = orjson.dumps(tools).decode()
        return self._mask_text(text) == text


def texts_in(value: Any, *, spoken: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each text of a run but for the tools' schemas, and whether it is the agent's own reply."""
    if isinstance(value, str):
        yield value, spoken
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name in _FREE_FORM:
                # As a whole too: a label may stand beside its value, as in a command's words.
                yield from texts_in([*_labelled(item), orjson.dumps(item).decode()])
            elif name not in _STRUCTURE and name != "tools":
                yield from texts_in(item, spoken=name == "text" and value.get("role") == "assistant")


def _labelled(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _labelled(item, key)
            yield from _labelled(item, name) if _HOLDS_SECRETS.fullmatch(name) and key in _VALUE_KEYS else ()
    elif isinstance(value, list):
        for item in value:
            yield from _labelled(item, name)
    elif type(value) in (str, int):
        yield f"{name}: {value}"


def unescaped(text: str) -> str:
    """Undo the layers of JSON in which Tool Search returns a tool's output."""
    return re.sub(r'\\{1,8}([nrt"])', lambda found: _ESCAPED[found[1]], text) if "\\" in text else text
