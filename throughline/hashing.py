"""Keyed hashes. A plain hash of a phone number is reversed by counting; one under a secret key is not."""

from throughline.model import Address

try:  # hashlib has this same function, but loads all of OpenSSL first, which is a twentieth of a run
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b


class Hasher:
    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=key, digest_size=8)

    def __call__(self, text: str) -> str:
        state = self._keyed.copy()
        state.update(text.encode(errors="replace"))
        return state.hexdigest()

    def party(self, address: Address | None) -> str:
        """Name a person or group as "channel:hash". The channel is empty where it is unknown."""
        return f"{address.channel}:{self(address.id)}" if address else ""
