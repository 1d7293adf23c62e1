"""Score how well passages answer a query, with a cross-encoder: a model that reads the two together."""

from collections.abc import Sequence

import numpy as np
import orjson

from throughline.files import read_bytes
from throughline.semantic.bert import BertClassifier, Matrix
from throughline.semantic.model_files import model_file, read_tokenizer, unloadable
from throughline.words import encodable

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_BATCH = 5  # more passages at a time take more memory and no less time


def reranker_files(model: str, *, download: bool) -> list[str]:
    return [model_file(model, (name,), download=download) for name in _FILES]


class Reranker:
    def __init__(self, model: str) -> None:
        config, vocabulary, weights = reranker_files(model, download=False)
        try:
            self._tokenizer = read_tokenizer(vocabulary)
            self._classifier = BertClassifier(orjson.loads(read_bytes(config)), _mapped(weights))
        except Exception as error:  # tokenizers raises plain exceptions
            raise unloadable(model, error) from None

    def scores(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return the log-odds that each passage is an answer."""
        pairs = [self._tokenizer.encode((encodable(query), encodable(passage))) for passage in passages]
        batches = (pairs[start : start + _BATCH] for start in range(0, len(pairs), _BATCH))
        return [score for batch in batches for score in self._classifier.logits(batch)]


def _mapped(path: str) -> dict[str, Matrix]:
    """Map a safetensors file rather than load it: half of it is a vocabulary, of which a query reads a few rows."""
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    return {
        name: data[start:][slice(*tensor["data_offsets"])].view(np.float32).reshape(tensor["shape"])
        for name, tensor in orjson.loads(data[8:start].tobytes()).items()
        if tensor.get("dtype") == "F32"
    }
