"""Kubernetes quantities and lists of them: exact, and rounded up to 1m as they are on pods."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import ItemsView, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
DECIMAL = {"E": 18, "P": 15, "T": 12, "G": 9, "M": 6, "k": 3, "": 0, "m": -3, "u": -6, "n": -9}
DECIMAL_MULTIPLES = {suffix: 10**power for suffix, power in DECIMAL.items() if power > 0}
SPELLING = re.compile(
    r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d{1,2}))", re.ASCII
)


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """An amount in thousandths. Equal amounts are equal however they were spelt."""

    milli: int = 0
    binary: bool = field(default=False, compare=False)

    @staticmethod
    def parse(value: object) -> Quantity:
        """Read any Kubernetes spelling; a ValueError says what is wrong with any other."""
        return _parse(str(value).strip())

    def __add__(self, other: Quantity) -> Quantity:
        return Quantity(self.milli + other.milli, self.binary if self.milli else other.binary)

    def __sub__(self, other: Quantity) -> Quantity:
        return self + other * -1

    def __mul__(self, times: int) -> Quantity:
        return Quantity(self.milli * times, self.binary)

    def __bool__(self) -> bool:
        return self.milli != 0

    def __ceil__(self) -> int:
        return -(-self.milli // 1000)

    def __float__(self) -> float:
        return self.milli / 1000

    def __str__(self) -> str:
        whole, fraction = divmod(self.milli, 1000)
        if fraction:
            return f"{self.milli}m"
        if not whole:
            return "0"
        units = BINARY if self.binary else DECIMAL_MULTIPLES
        for suffix, unit in units.items():  # largest first
            if whole % unit == 0:
                return f"{whole // unit}{suffix}"
        return str(whole)


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Quantity:
    if not (found := SPELLING.fullmatch(text)):
        near = re.fullmatch(r"([\d.]{1,20})\s*([KMGTP])i?B?", text, re.IGNORECASE)
        fix = f"write {near[1]}{near[2].upper()}i" if near else "write a number with an optional suffix: 500m, 2, 4Gi"
        raise ValueError(f"{text[:40]!r} is not a quantity: {fix}")
    number, suffix, exponent = found.groups()
    unit = BINARY.get(suffix) or Fraction(10) ** (int(exponent) if exponent else DECIMAL[suffix])
    milli = Fraction(number) * unit * 1000
    if abs(milli) > 2**63 * 1000:
        raise ValueError(f"{text!r} is larger than any quantity that Kubernetes can hold")
    return Quantity(math.ceil(milli) if milli > 0 else math.floor(milli), suffix in BINARY)


class Resources(Mapping[str, Quantity]):
    """Amounts by resource name. `a + b` and `a * 3` work name by name; `a | b` takes the larger of each."""

    __slots__ = ("_amounts",)

    def __init__(self, amounts: Mapping[str, object] | None = None) -> None:
        self._amounts: dict[str, Quantity] = {}
        if amounts:
            self._amounts = {k: v if isinstance(v, Quantity) else Quantity.parse(v) for k, v in amounts.items()}

    @staticmethod
    def _of(amounts: dict[str, Quantity]) -> Resources:
        """For amounts that need no parsing, in a dict that no one else has."""
        resources = Resources.__new__(Resources)
        resources._amounts = amounts
        return resources

    def __getitem__(self, name: str) -> Quantity:
        return self._amounts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def items(self) -> ItemsView[str, Quantity]:
        """Each name, with its amount."""
        return self._amounts.items()

    def __eq__(self, other: object) -> bool:
        return self._amounts == other._amounts if type(other) is Resources else super().__eq__(other)

    def __add__(self, other: Resources) -> Resources:
        if not self._amounts:
            return other
        total = self._amounts.copy()
        for name, amount in other._amounts.items():
            total[name] = total[name] + amount if name in total else amount
        return Resources._of(total)

    def __sub__(self, other: Resources) -> Resources:
        return self + other * -1

    def __or__(self, other: Resources) -> Resources:
        mine = self._amounts
        return Resources._of(mine | {k: max(mine.get(k, v), v) for k, v in other._amounts.items()})

    def __mul__(self, times: int) -> Resources:
        if times == 1:
            return self
        return Resources._of({name: amount * times for name, amount in self._amounts.items()})

    def over(self, limit: Resources) -> list[str]:
        """The names, among those that `limit` has, of which this asks for more."""
        return sorted(name for name, amount in self._amounts.items() if name in limit and amount > limit[name])

    def as_json(self) -> dict[str, str]:
        """A ResourceList, without its zeros."""
        return {name: str(amount) for name, amount in sorted(self._amounts.items()) if amount}

    def __str__(self) -> str:
        return ", ".join(f"{name} {amount}" for name, amount in self.as_json().items()) or "nothing"

    def __repr__(self) -> str:
        return f"Resources({self.as_json()})"
