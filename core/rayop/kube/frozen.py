"""Read-only JSON, so that no plugin can change what the cache or another plugin sees. A copy of it is writable."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import orjson

MAX_SHARED_PART_BYTES = 512


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("a hook's inputs are read-only: change a copy.deepcopy() of them")


class FrozenDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def freeze(value: Any) -> Any:
    if type(value) is dict:
        return FrozenDict({key: item if type(item) is str else freeze(item) for key, item in value.items()})
    if type(value) is list:
        return FrozenList([freeze(item) for item in value])
    return value


def freeze_sharing(value: Any) -> Any:
    """As `freeze`, for what is kept long. Its small parts, such as variables and probes, are shared with equal ones."""
    if type(value) not in (dict, list):
        return value
    json = orjson.dumps(value)
    if len(json) <= MAX_SHARED_PART_BYTES:
        return _shared_part(json.decode())
    if type(value) is dict:
        return FrozenDict({key: freeze_sharing(item) for key, item in value.items()})
    return FrozenList([freeze_sharing(item) for item in value])


@functools.lru_cache(maxsize=256)
def _shared_part(json: str) -> Any:
    return freeze(orjson.loads(json))
