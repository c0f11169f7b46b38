"""The operator's key, for what it stores where a tenant can write."""

from __future__ import annotations

import functools
import hmac
from dataclasses import dataclass, field

SIGNATURE_CHARS = 32


@dataclass(frozen=True)
class Signer:
    key: bytes = field(repr=False)
    inherited: frozenset[str] = frozenset()
    """The signatures that are due to what was stored before the key was made."""

    def sign(self, message: str) -> str:
        mac = self._keyed.copy()
        mac.update(message.encode())
        return mac.hexdigest()[:SIGNATURE_CHARS]

    @functools.cached_property
    def _keyed(self) -> hmac.HMAC:
        """Setting a key up costs OpenSSL far more than a short message does."""
        return hmac.new(self.key, digestmod="sha256")

    def accepts(self, message: str, signature: str) -> bool:
        due = self.sign(message)
        return hmac.compare_digest(due.encode(), signature.encode()) or due in self.inherited
