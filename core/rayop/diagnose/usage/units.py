"""The resource that a report is about, and how its amounts are shown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rayop.kinds.cluster.render.start import is_gpu
from rayop.workload.usage.ledger import Held, Use

ALL_GPUS = "gpu"
USEFUL = (Use.SUCCEEDED, Use.RUNNING)
SHOWN_USES = (*USEFUL, *(use for use in Use if use not in USEFUL))


@dataclass(frozen=True)
class Unit:
    resource: str
    """A resource's name, or `gpu` for the GPUs of every maker together."""

    @staticmethod
    def chosen_for(held: Held) -> Unit:
        """GPUs if any were held."""
        return Unit(ALL_GPUS if any(map(is_gpu, resources(held))) else "cpu")

    @property
    def _is_bytes(self) -> bool:
        return self.resource in ("memory", "ephemeral-storage") or self.resource.startswith("hugepages-")

    def __str__(self) -> str:
        name = self.resource.upper() if self.resource in (ALL_GPUS, "cpu") else self.resource
        return f"{name} GiB hours" if self._is_bytes else f"{name} hours"

    def hours(self, held: Held, uses: Iterable[str] = SHOWN_USES) -> float:
        amounts = (held[use] for use in uses if use in held)
        seconds = sum(amount for each in amounts for name, amount in each.items() if self._counts(name))
        return seconds / 3600 / (2**30 if self._is_bytes else 1)

    def share(self, held: Held, uses: Iterable[str] = USEFUL) -> float | None:
        """None if nothing was held."""
        total = self.hours(held)
        return self.hours(held, uses) / total if total else None

    def _counts(self, name: str) -> bool:
        return is_gpu(name) if self.resource == ALL_GPUS else name == self.resource


def resources(held: Held) -> list[str]:
    return sorted({name for amounts in held.values() for name in amounts})


def shown_hours(hours: float) -> str:
    if hours <= 0:
        return "-"
    return f"{hours:,.1f}" if hours >= 10 else f"{hours:.2f}" if hours >= 0.1 else f"{max(hours, 0.001):.3f}"


def shown_share(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
