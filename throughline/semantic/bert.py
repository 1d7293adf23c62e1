"""A BERT classifier's forward pass in numpy, so that a checkpoint runs as published, without PyTorch."""

from collections.abc import Mapping, Sequence
from math import pi, sqrt

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from throughline.model import Json

Matrix = NDArray[np.float32]


class BertClassifier:
    def __init__(self, config: Json, weights: Mapping[str, Matrix]) -> None:
        labels = len(weights.get("classifier.bias", ()))
        if (config.get("model_type"), config.get("hidden_act"), labels) != ("bert", "gelu", 1):
            raise ValueError("it is not a BERT cross-encoder with one output")
        self._weights = {name.removeprefix("bert."): value for name, value in weights.items()}
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]

    def logits(self, texts: Sequence[Encoding]) -> list[float]:
        """The tokens of all the texts are the rows of one matrix, which needs no padding."""
        lengths = [len(text) for text in texts]
        starts = np.cumsum([0, *lengths[:-1]])
        places = {
            "word": np.concatenate([text.ids for text in texts]),
            "token_type": np.concatenate([text.type_ids for text in texts]),
            "position": np.concatenate([np.arange(length) for length in lengths]),
        }
        embedded = [self._weights[f"embeddings.{name}_embeddings.weight"][rows] for name, rows in places.items()]
        state = self._normalised("embeddings", np.sum(embedded, axis=0))
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            attended = self._attention(f"{layer}.attention.self", state, starts)
            if number == self._layers - 1:  # the classifier reads only each text's first token
                state, attended = state[starts], attended[starts]
            state = self._output(f"{layer}.attention.output", attended, state)
            state = self._output(f"{layer}.output", _gelu(self._dense(f"{layer}.intermediate.dense", state)), state)
        return list(map(float, self._dense("classifier", np.tanh(self._dense("pooler.dense", state)))[:, 0]))

    def _attention(self, name: str, state: Matrix, starts: NDArray[np.int64]) -> Matrix:
        def by_text(part: str) -> list[Matrix]:
            by_head = self._dense(f"{name}.{part}", state).reshape(len(state), self._heads, -1).swapaxes(0, 1)
            return np.split(by_head, starts[1:], axis=1)

        attended = []
        for query, key, value in zip(by_text("query"), by_text("key"), by_text("value"), strict=True):
            affinity = query @ key.swapaxes(1, 2) / sqrt(key.shape[2])
            shares = np.exp(affinity - affinity.max(2, keepdims=True))
            attended.append(shares @ value / shares.sum(2, keepdims=True))
        return np.concatenate(attended, axis=1).swapaxes(0, 1).reshape(state.shape)

    def _output(self, name: str, rows: Matrix, residual: Matrix) -> Matrix:
        return self._normalised(name, self._dense(f"{name}.dense", rows) + residual)

    def _dense(self, name: str, rows: Matrix) -> Matrix:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, rows: Matrix) -> Matrix:
        standard: Matrix = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + self._epsilon)
        return standard * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(rows: Matrix) -> Matrix:
    """The usual approximation by tanh, as numpy has no erf."""
    gate: Matrix = np.tanh(sqrt(2 / pi) * rows * (1 + 0.044715 * rows * rows))
    return 0.5 * rows * (1 + gate)
