"""A store's two ways of searching by meaning: a quick one, and one that reranks where the model can."""

from functools import cached_property

from throughline.semantic.model_files import models_of
from throughline.semantic.reranker import Reranker
from throughline.semantic.reranking import RerankedIndex
from throughline.semantic.vectors import VectorIndex
from throughline.store import Store


class Meanings:
    def __init__(self, store: Store, setting: str) -> None:
        self._store, self._reranker = store, models_of(setting).reranker
        self.vectors = VectorIndex(store, setting)

    @cached_property
    def reranked(self) -> VectorIndex | RerankedIndex:
        return RerankedIndex(self._store, self.vectors, Reranker(self._reranker)) if self._reranker else self.vectors
