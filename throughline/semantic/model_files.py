"""Find a model's files, in a folder or in the cache of the Hugging Face hub."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from throughline.errors import ThroughlineError, UsageError

_EMBEDDER, _RERANKER = "Xenova/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
_MAX_TOKENS = 192


class Models(NamedTuple):
    embedder: str
    reranker: str | None = None


def models_of(setting: str) -> Models:
    """Return what a value of `semantic_model` stands for."""
    if os.path.isabs(setting) and os.path.isdir(inner := os.path.join(setting, "reranker")):
        return Models(setting, inner)
    return {"default": Models(_EMBEDDER), "precise": Models(_EMBEDDER, _RERANKER)}.get(setting, Models(setting))


def model_file(model: str, names: Sequence[str], *, download: bool) -> str:
    """Return the first of the names that the model has. Only a drain may download: a recall never waits for it."""
    if os.path.isabs(model):
        paths = (os.path.join(model, name) for name in names)
        if found := next(filter(os.path.isfile, paths), None):
            return found
        raise UsageError(f"the model folder {model} has no {names[-1]}: add it, or name another model")
    from huggingface_hub import hf_hub_download

    for cached_only in (True, False) if download else (True,):
        for name in names:
            try:
                return hf_hub_download(model, name, local_files_only=cached_only)
            except (OSError, ValueError):
                continue
    raise ThroughlineError(
        f"cannot get {names[-1]} of {model} from the Hugging Face hub: "
        "check the name and the network, then run `throughline consolidate`"
    )


def read_tokenizer(path: str) -> CompiledTokenizer:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
    return tokenizer.compile()


def unloadable(model: str, error: Exception) -> UsageError:
    return UsageError(f"cannot load the model {model} ({error}): fetch it again, or name another")
