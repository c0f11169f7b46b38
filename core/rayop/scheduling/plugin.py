"""One loaded plugin. Every call goes through here, so that whatever it does ends as an answer or a PluginError."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import orjson
import pluggy
from pydantic import ValidationError

from rayop.config.settings import complaint
from rayop.errors import UserError
from rayop.kube.kinds import Kind
from rayop.scheduling import hookspecs
from rayop.scheduling.answers import HOOK_API, ChildEdit, Decision, Declaration, Intent, PodEdit, Verdict, Wait

T = TypeVar("T")
Guard = Callable[[str, str], AbstractContextManager[None]]
"""Wraps each call, given the names of the plugin and the hook. The operator's keeps time."""


def storable(text: str) -> str:
    """An exception's text can be of any length, and hold what JSON cannot."""
    return text[:1000].encode(errors="replace").decode()


class PluginError(Exception):
    """A plugin failed. The text names it, for the status of the workloads that it holds."""

    def __init__(self, plugin: str, what: str, retry_after: float = 30) -> None:
        super().__init__(storable(f"plugin {plugin}: {what}"))
        self.plugin, self.retry_after = plugin, retry_after


def unguarded(plugin: str, hook: str) -> AbstractContextManager[None]:
    return contextlib.nullcontext()


class Plugin:
    def __init__(self, module: object, settings: Mapping[str, Any] | None = None, guard: Guard = unguarded) -> None:
        """Raises PluginError if `module` is no plugin for this rayop, and UserError if `settings` are wrong."""
        self.name, self.guard = getattr(module, "__name__", type(module).__name__), guard
        self._hooks = pluggy.PluginManager("rayop")
        self._hooks.add_hookspecs(hookspecs)
        # The version comes first: a plugin for another API would otherwise be refused for its hooks' names.
        with self._calling("declare"):
            declare = getattr(module, "declare", None)
            declaration = declare() if declare else None
            if isinstance(declaration, Declaration) and declaration.api == HOOK_API:
                self._hooks.register(module)
                self._hooks.check_pending()
        if not isinstance(declaration, Declaration):
            raise PluginError(self.name, "it has no `declare` hook that returns a Declaration")
        self.name, self.declaration = declaration.name, declaration
        if declaration.api != HOOK_API:
            fix = f"install a release of it that was built for version {HOOK_API}"
            raise PluginError(
                self.name, f"it was built for hook API {declaration.api}, and this rayop has {HOOK_API}: {fix}"
            )
        if not all(isinstance(kind, Kind) for kind in self.kinds) or not all(
            kind.namespaced for kind in declaration.owns
        ):
            raise PluginError(
                self.name, "`owns` and `reads` must hold Kinds, and those that it owns must be namespaced"
            )
        try:
            self.settings = declaration.settings.model_validate(settings or {})
        except ValidationError as errors:
            faults = (complaint(error, declaration.settings) for error in errors.errors())
            raise UserError(f"plugins.{self.name}: {'; '.join(faults)}") from None

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return (*self.declaration.owns, *self.declaration.reads)

    @property
    def scheduler_name(self) -> str:
        return getattr(self.settings, "scheduler_name", None) or self.declaration.scheduler_name

    @functools.cached_property
    def hooks(self) -> tuple[str, ...]:
        """Those that it implements."""
        return tuple(name for name, caller in vars(self._hooks.hook).items() if caller.get_hookimpls())

    def ask(self, hook: str, expected: type[T], **arguments: Any) -> T | None:
        if hook not in self.hooks:
            return None
        with self._calling(hook):
            answer: T | None = getattr(self._hooks.hook, hook)(settings=self.settings, **arguments)
            if answer is not None:
                if not isinstance(answer, expected):
                    raise TypeError(f"it returned a {type(answer).__name__}, not a {expected.__name__}")
                _check(answer)
        return answer

    def call_scheduler(self, request: Mapping[str, Any]) -> Any:
        """The hook's coroutine, for the shell to run."""
        return self._hooks.hook.call_scheduler(request=request, settings=self.settings)

    @contextlib.contextmanager
    def _calling(self, hook: str) -> Any:
        try:
            with self.guard(self.name, hook):
                yield
        except PluginError:
            raise
        except BaseException as error:  # a plugin may even call sys.exit
            if isinstance(error, KeyboardInterrupt):
                raise
            raise PluginError(self.name, f"{hook} failed: {type(error).__name__}: {error}") from error


def _check(answer: object) -> None:
    """Dataclasses check nothing, and nonsense must not get as far as a write."""
    if isinstance(answer, Decision):
        _expect("intents", _listed(answer.intents, Intent), "a list of intents")
        _expect("verdict", isinstance(answer.verdict, Verdict), "a Verdict")
        _expect(
            "reason", isinstance(answer.reason, str) and (answer.reason or answer.verdict is Verdict.PROCEED), "given"
        )
        _expect("queue", isinstance(answer.queue, str), "text")
        _expect("limits", all(type(n) is int and n >= 0 for n in (answer.limits or {}).values()), "counts")
        _expect("warnings", _listed(answer.warnings, str), "a list of text")
        _expect("recheck_after", answer.recheck_after is None or 0 < answer.recheck_after < 1e9, "a positive number")
        for intent in answer.intents:
            parts = (intent.obj, getattr(intent, "status", {}))
            _expect("an intent's object and status", _listed(parts, dict), "dicts")
    elif isinstance(answer, PodEdit | ChildEdit):
        maps = [answer.labels, answer.annotations, getattr(answer, "node_selector", {})]
        _expect("labels, annotations and selectors", all(_listed([*m, *m.values()], str) for m in maps), "text")
        texts = [getattr(answer, name, "") for name in ("scheduler_name", "priority_class", "strip")]
        _expect("names and gates", _listed(texts, str) and _listed(getattr(answer, "gates", ()), str), "text")
        _expect("tolerations", _listed(getattr(answer, "tolerations", ()), dict), "a list of dicts")
    elif isinstance(answer, Wait):
        _expect("message, advice and details", _listed([answer.message, answer.advice, *answer.details], str), "text")
    orjson.dumps(answer, default=dict)


def _listed(items: object, kind: Any) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _expect(field: str, holds: object, what: str) -> None:
    if not holds:
        raise TypeError(f"{field} must be {what}")
