"""Follows RayServices until they answer: what they wait for, and then a request to each of their routes."""

from __future__ import annotations

import json

from rayop.api import kinds, names
from rayop.kinds.service.spec import APPLICATIONS_HEALTHY, NOT_APPLIED, READY, SUSPENDED, WAITING
from rayop.kinds.service.status import TIMED_OUT
from rayop.kube.kinds import Obj, condition, dig
from rayop.local.api import Api
from rayop.local.terminal import Terminal, short_name

_FINAL_WAITS = ("ApplicationFailed", "ServeConfigRefused", TIMED_OUT)
"""The reasons of a wait that nothing but an edit would end."""
_MAX_ANSWER_CHARS = 500
_NOT_FROM_THE_APPLICATION = (502, 503, 504)
"""A proxy's statuses for a request that no replica answered."""


class ServiceProgress:
    def __init__(self, api: Api, terminal: Terminal) -> None:
        self._api, self._terminal = api, terminal
        self.results: dict[str, bool | None] = {}
        """By name, whether it answered. None while it may yet."""
        self._last_shown: dict[str, str] = {}

    @property
    def waiting(self) -> list[str]:
        return [name for name, result in self.results.items() if result is None]

    async def poll(self) -> None:
        for service in await self._api.list(kinds.RAY_SERVICE.path()):
            name = short_name(service)
            if self.results.setdefault(name, None) is not None:
                continue
            if why := _why_it_never_will(service):
                self._terminal.say(f"RayService {name}: {why}", "yellow")
                self.results[name] = False
            elif condition(service, READY) and condition(service, APPLICATIONS_HEALTHY):
                self._show(name, f"Ready, with {dig(service, 'status.numServeEndpoints')} endpoints")
                self.results[name] = await self._call_routes(service)
            elif message := condition(service, WAITING).get("message"):
                self._show(name, f"Waiting: {message}")

    def show_results(self) -> bool:
        """Returns whether every service answered."""
        for name, answered in self.results.items():
            if answered:
                self._terminal.say(f"RayService {name} answers", "green")
            else:
                self._terminal.say(f"RayService {name} does not answer", "red")
        return all(self.results.values())

    def _show(self, name: str, text: str) -> None:
        if self._last_shown.get(name) != text:
            self._last_shown[name] = text
            self._terminal.say(f"RayService {name}: {text}")

    async def _call_routes(self, service: Obj) -> bool | None:
        """Whether each application answered; None until Serve's proxy does. An error counts: it may not take a GET."""
        meta = service["metadata"]
        selector = f"?labelSelector={names.SERVE}={meta['name']}-serve"
        fronts = await self._api.list(kinds.SERVICE.path(meta["namespace"]) + selector)
        if not fronts:
            return None
        front, port = fronts[0]["metadata"]["name"], fronts[0]["spec"]["ports"][0]
        proxy = f"{kinds.SERVICE.path(meta['namespace'], front)}:{port.get('name') or port['port']}/proxy"
        status, routes = await self._api.get_text(f"{proxy}/-/routes")
        if status != 200:
            return None
        answered = True
        for route in json.loads(routes):
            status, text = await self._api.get_text(proxy + route)
            self._terminal.say(f"GET http://{front}:{port['port']}{route}: {status}")
            self._terminal.quote(short_name(service), text[:_MAX_ANSWER_CHARS])
            answered = answered and status not in _NOT_FROM_THE_APPLICATION
        return answered


def _why_it_never_will(service: Obj) -> str:
    if condition(service, SUSPENDED):
        return "it is suspended"
    waiting = condition(service, WAITING)
    final = condition(service, NOT_APPLIED) or (waiting if waiting.get("reason") in _FINAL_WAITS else {})
    return str(final.get("message", ""))
