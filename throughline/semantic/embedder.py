"""Turn text into unit vectors with an ONNX sentence-embedding model, from the Hugging Face hub or a folder."""

from functools import lru_cache

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from throughline.semantic.model_files import model_file, models_of, read_tokenizer, unloadable
from throughline.semantic.reranker import reranker_files
from throughline.store import Store
from throughline.words import encodable

SCALE = 127 / 0.35  # no component of such a model's unit vector is much larger than 0.35

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_PER_COMMIT = 2000


@lru_cache(maxsize=1)
def embedder_for(setting: str, download: bool) -> "Embedder":
    """A reranker is fetched here too, as a recall never downloads."""
    if reranker := models_of(setting).reranker:
        reranker_files(reranker, download=download)
    return Embedder(setting, download=download)


class Embedder:
    def __init__(self, setting: str, *, download: bool) -> None:
        model = models_of(setting).embedder
        weights = model_file(model, _WEIGHTS, download=download)
        vocabulary = model_file(model, ("tokenizer.json",), download=download)
        try:
            self._tokenizer = read_tokenizer(vocabulary)
            self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime raises plain exceptions
            raise unloadable(model, error) from None
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def embed(self, text: str) -> NDArray[np.float32]:
        """One text at a time: a quantised model scales by its whole batch, so a batch would change the vector."""
        ids = np.array([self._tokenizer.encode(encodable(text)).ids], dtype=np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: feeds[name] for name in self._inputs})[0][0]
        vector: NDArray[np.float32] = tokens.mean(0)
        return vector / np.linalg.norm(vector)

    def embed_missing(self, store: Store) -> None:
        while memories := store.without_vector(_PER_COMMIT):
            vectors = [(number, _packed(self.embed(memory.text))) for number, memory in memories.items()]
            with store.transaction():
                store.put_vectors(vectors)


def _packed(vector: NDArray[np.float32]) -> bytes:
    return bytes(np.clip(np.rint(vector * SCALE), -127, 127).astype(np.int8))
