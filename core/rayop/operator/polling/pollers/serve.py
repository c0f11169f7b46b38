"""The conversation with Ray Serve's REST API on one cluster. A config is sent once, unless Ray loses it.

Any PUT turns every application DEPLOYING before it returns. So a reply is always read after the last PUT."""

from __future__ import annotations

import dataclasses

import orjson

from rayop.api import names
from rayop.kinds.service.serve.config import START_OPTIONS
from rayop.kinds.service.serve.polls import CONFIG_KEY, Requests, ServeReply, ServeRequest
from rayop.kube.backoff import backoff_seconds
from rayop.kube.kinds import Obj
from rayop.kube.runtime import Runtime
from rayop.operator.polling.dashboard import Dashboard, DashboardError, json_object
from rayop.operator.polling.pollers.base import Poller
from rayop.operator.polling.pollers.serve_details import objects, replicas_in, secrets_in, slim_replicas, with_details
from rayop.operator.polling.pollers.serve_drain import await_requests, drain_seconds, with_long_timeouts
from rayop.operator.polling.redaction import without_token

PATH = "/api/serve/applications/"
MIN_INTERVAL_SECONDS = 0.25
MAX_URGENT_INTERVAL_SECONDS = 2
MAX_INTERVAL_SECONDS = 10
FIRST_RESEND_SECONDS = 5
MAX_RESEND_SECONDS = 60
"""Ray also answers 400 when its own controller fails, so a refusal is not taken as final."""
MAX_MESSAGE_CHARS = 4000


class ServePoller(Poller[ServeRequest, ServeReply]):
    def __init__(self, dashboard: Dashboard, runtime: Runtime) -> None:
        super().__init__(dashboard, runtime)
        self._accepted: Obj | None = None
        """The last config that this Ray is known to have taken."""
        self._refused: Obj | None = None
        self._refusal, self._refusals, self._resend_at = "", 0, 0.0
        self._kept = ""
        self._copy = "", ""
        """The Secret that was last read, and the config in it."""
        self._requests: Requests | None = None
        self._last_reply: ServeReply | None = None
        self._changed_at = self.began

    def carry_over(self, request: ServeRequest) -> ServeReply:
        last = self.reply or ServeReply(request)
        return ServeReply(request, failing_since=last.failing_since, drain_seconds=last.drain_seconds)

    def interval(self, reply: ServeReply) -> float:
        """One change is often followed by another, so the pause grows with the time since the last."""
        if reply != self._last_reply:
            self._last_reply, self._changed_at = reply, self.runtime.now()
        is_settled = reply.all_running and reply.head_proxy_healthy and not reply.request.urgent
        longest = MAX_INTERVAL_SECONDS if is_settled else MAX_URGENT_INTERVAL_SECONDS
        quiet_for = self.runtime.now() - self._changed_at
        return min(max(quiet_for if is_settled else quiet_for / 2, MIN_INTERVAL_SECONDS), longest)

    async def exchange(self, request: ServeRequest, reply: ServeReply) -> ServeReply:
        with self.dashboard.large_replies():
            return await self._exchange(request, reply)

    async def _exchange(self, request: ServeRequest, reply: ServeReply) -> ServeReply:
        details = await self._get(request)
        if request.awaits_requests and replicas_in(details) and details.get("target_capacity") != 0:
            reply = dataclasses.replace(reply, drain_seconds=drain_seconds(details))
            self._requests = await await_requests(self.dashboard, request, details)
            if self._requests in (Requests.IN_FLIGHT, Requests.UNKNOWN):
                return self._report(dataclasses.replace(reply, requests=self._requests), details)
        given = request.config or await self._fallback(request)
        if not given and details["applications"]:
            self._kept = orjson.dumps(_config_in(details, with_capacity=request.capacity is None)).decode()
        config, refusal = given or self._kept, ""
        if given and request.long_timeouts:
            config = with_long_timeouts(given, details)
        if config and self._needs_sending(request, config, details, is_given=bool(given)):
            refusal = await self._send(request, config)
            if refusal and self._needs_fallback(request, details) and (fallback := await self._fallback(request)):
                await self._send(request, fallback, remember_refusal=False)
            del details  # lest two large replies be held at once
            details = await self._get(request)
        elif config and self._refused == _at_capacity(config, request.capacity):
            refusal = self._refusal
        refused = Requests.REFUSED if self._requests is Requests.REFUSED else None
        reply = dataclasses.replace(reply, refused=refusal, kept="" if given else self._kept, requests=refused)
        return self._report(reply, details)

    async def _fallback(self, request: ServeRequest) -> str:
        """Empty if there is none, as when someone has deleted the Secret or put something else in its place."""
        name = request.fallback_secret
        if request.fallback or not name:
            return request.fallback
        if self._copy[0] != name:
            text = await self.dashboard.read_secret(request.dashboard.namespace, name, CONFIG_KEY)
            self._copy = name, text if name.endswith(names.digest(text)) else ""
        return self._copy[1]

    def _report(self, reply: ServeReply, details: Obj) -> ServeReply:
        secrets = secrets_in([_config_in(details), self._accepted or {}])
        return with_details(reply, details, lambda text: self._quote(text, secrets))

    def _quote(self, text: str, secrets: set[str]) -> str:
        """The end is kept, since a traceback ends with its cause."""
        text = self.dashboard.quote(text, 2 * MAX_MESSAGE_CHARS)
        for secret in sorted(secrets):
            text = without_token(text, secret)
        return text[-MAX_MESSAGE_CHARS:]

    def _needs_sending(self, request: ServeRequest, config: str, details: Obj, is_given: bool) -> bool:
        wanted = _at_capacity(config, request.capacity)
        if wanted == self._refused:
            has_fallback = bool(request.fallback or request.fallback_secret)
            lost_fallback = has_fallback and not details["applications"] and self._accepted is not None
            return lost_fallback or self.runtime.now() >= self._resend_at
        if not details["applications"]:
            return bool(wanted.get("applications")) or wanted != self._accepted
        if not is_given:
            return request.capacity not in (None, details.get("target_capacity"))
        if self._accepted is None and _has_config(details, wanted):  # an earlier operator sent it
            self._accepted = wanted
        return wanted != self._accepted

    def _needs_fallback(self, request: ServeRequest, details: Obj) -> bool:
        return not details["applications"] or request.capacity not in (None, details.get("target_capacity"))

    async def _get(self, request: ServeRequest) -> Obj:
        _, raw = await self.dashboard.call(request.dashboard, "GET", f"{PATH}?api_type=declarative", expected=(200,))
        details = json_object(raw)
        if not isinstance(details.get("applications"), dict):
            raise DashboardError(f"its reply is not Serve's: {raw[:100]!r}")
        slim_replicas(details)
        return details

    async def _send(self, request: ServeRequest, config: str, remember_refusal: bool = True) -> str:
        """Return why Ray refuses the config, or nothing once it has it."""
        body, before = _at_capacity(config, request.capacity), self._accepted
        self.dashboard.require_leadership()
        self._accepted = {}  # if the reply is lost, Ray may have either config
        status, raw = await self.dashboard.call(request.dashboard, "PUT", PATH, body, expected=(200, 400))
        if status == 200:
            self._accepted = body
            if remember_refusal:
                self._refused = None
            return ""
        self._accepted = before
        refusal = self._quote(raw.decode(errors="replace").strip(), secrets_in([body])) or "HTTP 400"
        if remember_refusal:
            self._refusals = self._refusals + 1 if body == self._refused else 1
            pause = backoff_seconds(self._refusals, first=FIRST_RESEND_SECONDS, limit=MAX_RESEND_SECONDS)
            self._refused, self._refusal, self._resend_at = body, refusal, self.runtime.now() + pause
        return refusal


def _at_capacity(config: str, capacity: int | None) -> Obj:
    body: Obj = orjson.loads(config)
    return body if capacity is None else body | {"target_capacity": capacity}


def _config_in(details: Obj, with_capacity: bool = False) -> Obj:
    """The config that Ray has, as far as it shows it. An application that is being deleted is no longer in it."""
    staying = (app for app in objects(details["applications"]) if app.get("status") != "DELETING")
    config: Obj = {"applications": [app["deployed_app_config"] for app in staying if app.get("deployed_app_config")]}
    if with_capacity and details.get("target_capacity") is not None:
        config["target_capacity"] = details["target_capacity"]
    return config | {key: details[key] for key in START_OPTIONS if details.get(key)}


def _has_config(details: Obj, wanted: Obj) -> bool:
    """False if in doubt: sending the same config again restarts nothing."""
    has, applications = _config_in(details)["applications"], wanted.get("applications")
    if not isinstance(applications, list) or wanted.get("logging_config"):
        return False
    same_applications = len(has) == len(applications) and all(application in has for application in applications)
    return same_applications and wanted.get("target_capacity") == details.get("target_capacity")
