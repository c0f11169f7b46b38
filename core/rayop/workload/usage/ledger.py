"""The ledger: a workload's accounts up to one moment. It is a stored format, in an annotation.

What came after that moment is read from the pods. It is signed, since a tenant could otherwise edit its own bill."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Annotated

from pydantic import Field, ValidationError, field_validator

from rayop.api import names
from rayop.api.stored import Stored
from rayop.kube.kinds import Obj
from rayop.kube.quantity import Resources
from rayop.reconcile.signer import Signer

MAX_ACCOUNTS_KEPT = 10
LAST_SECOND = 10**11
Seconds = Annotated[int, Field(ge=0, le=LAST_SECOND)]
"""With `Amounts`: bounded, since the commands cannot check a signature, and a tenant may have written any number."""
Amounts = dict[str, Annotated[float, Field(ge=0, lt=1e40)]]
"""By resource: cores, bytes or counts, times seconds."""
Held = dict[str, Amounts]
"""By `Use`."""


class Use(StrEnum):
    """The values are stored."""

    STARTING = auto()
    RUNNING = auto()
    """A cluster, or a job's attempt that has not ended. When that ends, its time moves to one of the next four."""
    SUCCEEDED = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    STALLED = auto()
    STOPPING = auto()
    IDLE = auto()
    """A cluster that is kept after its job, or in which Ray is known to run nothing."""


OUTCOMES = (Use.SUCCEEDED, Use.FAILED, Use.INTERRUPTED, Use.STALLED)


class Account(Stored):
    """One attempt's. Times are seconds since the epoch, and 0 for what has not happened."""

    attempt: int
    merged: int = 0
    """How many earlier attempts are added into this one."""
    queue: str = ""
    queued: Seconds = 0
    placed: Seconds = 0
    """When its first pod got a node."""
    started: Seconds = 0
    ended: Seconds = 0
    kept: Seconds = 0
    """Until when its cluster has been kept after its job."""
    last: Seconds = 0
    """Until when it has held anything."""
    cause: str = ""
    waited: Seconds = 0
    """For how many seconds it queued."""
    held: Held = Field(default_factory=dict)


class Ledger(Stored):
    of: str
    """The workload's UID. A ledger that was copied to another object does not count there."""
    serial: int = 0
    """Counts the writes, so that an older ledger that is put back shows."""
    at: Seconds
    """The moment that the accounts go up to."""
    holding: dict[str, str] = Field(default_factory=dict)
    """What the pods held at that moment. It tells a new operator of the pods that have gone since."""
    accounts: tuple[Account, ...] = ()
    """Oldest first."""

    @field_validator("holding")
    @classmethod
    def _has_quantities(cls, holding: dict[str, str]) -> dict[str, str]:
        Resources(holding)
        return holding


def added(parts: Iterable[Mapping[str, Mapping[str, float]]]) -> Held:
    """Without its zeros, and to the thousandth that quantities have."""
    total: Held = {}
    for part in parts:
        for use, amounts in part.items():
            for resource, amount in amounts.items():
                if amount:
                    sums = total.setdefault(use, {})
                    sums[resource] = round(sums.get(resource, 0) + amount, 3)
    return total


def shortened(accounts: Sequence[Account]) -> tuple[Account, ...]:
    """The oldest are added up, so that the ledger stays small and loses no second."""
    if len(accounts) <= MAX_ACCOUNTS_KEPT:
        return tuple(accounts)
    cut = len(accounts) - MAX_ACCOUNTS_KEPT + 1
    old, first = accounts[:cut], accounts[0]
    oldest = old[-1].replace(
        merged=sum(account.merged + 1 for account in old) - 1,
        queued=first.queued,
        placed=first.placed,
        started=first.started,
        last=max(account.last for account in old),
        waited=sum(account.waited for account in old),
        held=added(account.held for account in old),
    )
    return (oldest, *accounts[cut:])


def annotation(signer: Signer, ledger: Ledger) -> str:
    """The signature, a space, and the ledger as JSON, without the fields that are at their defaults."""
    text = ledger.model_dump_json(by_alias=True, exclude_defaults=True)
    return f"{signer.sign(f'{names.USAGE} {text}')} {text}"


def stored_text(obj: Obj) -> str:
    return str((obj["metadata"].get("annotations") or {}).get(names.USAGE, ""))


def stored_ledger(obj: Obj, signer: Signer | None) -> Ledger | None:
    """The object's own, if it has a readable one. With no signer, as in `rayop usage`, it is taken as it is."""
    signature, _, text = stored_text(obj).partition(" ")
    if not text or (signer and not signer.accepts(f"{names.USAGE} {text}", signature)):
        return None
    try:
        ledger = Ledger.model_validate_json(text)
    except ValidationError:
        return None
    return ledger if ledger.of == obj["metadata"]["uid"] else None
