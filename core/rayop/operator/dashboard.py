"""Calls to one cluster's Jobs API. Each has a deadline and a size limit. None follows a redirect."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import dataclasses
import time
from typing import Any

import aiohttp
import orjson
from yarl import URL

from rayop.api import kinds
from rayop.config.settings import Config
from rayop.controllers.job.spec import RAY_ENDED
from rayop.kube.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.kinds import Obj, dig, segment
from rayop.reconcile.plan import JobReply, JobRequest

DEADLINE = 5
SUBMIT_DEADLINE = 20  # Ray itself waits 10 s for its job agent
LARGEST_REPLY = 2 * 2**20
DUPLICATE = ("already exists", "use a different submission_id")


class Unanswered(Exception):
    def __init__(self, why: str, locked_out: bool = False) -> None:
        super().__init__(why)
        self.locked_out = locked_out


def session() -> aiohttp.ClientSession:
    """With no limit on connections, so that hung dashboards keep none from a healthy one. A job uses only one."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
    no_deadline = aiohttp.ClientTimeout(total=None)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=no_deadline,
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"Accept-Encoding": "identity"},
    )


class Dashboard:
    """One attempt's conversation with Ray."""

    def __init__(self, http: aiohttp.ClientSession, client: Client, config: Config) -> None:
        self._http, self._client, self._config = http, client, config
        self._token: tuple[object, str] | None = None
        self._submitted = False

    async def put(self, ask: JobRequest, last: JobReply | None) -> JobReply:
        """Never raises: a failure is an answer too."""
        if last is None or (last.ask.job_id, last.ask.action == "greet") != (ask.job_id, ask.action == "greet"):
            last = JobReply(ask)
        base = dataclasses.replace(last, ask=ask, known=None, refused="", error="", locked_out=False, failing_since=0)
        try:
            return await self._exchange(ask, base)
        except Unanswered as failure:
            self._token = None
            error = str(failure)[:500]
            since = last.failing_since or time.time()
            return dataclasses.replace(base, error=error, locked_out=failure.locked_out, failing_since=since)

    async def _exchange(self, ask: JobRequest, answer: JobReply) -> JobReply:
        job = f"/api/jobs/{segment(ask.job_id)}"
        if ask.action == "greet":
            answer = dataclasses.replace(answer, session=await self._session(ask))
        elif ask.action == "submit" and not self._submitted and not answer.status:
            try:
                if refusal := await self._submit(ask):
                    return dataclasses.replace(answer, refused=refusal[-1000:])
            except Unanswered:  # perhaps only the reply was lost
                if (await self._call(ask, "GET", job, expected=(200, 404)))[0] == 404:
                    raise
        elif ask.action == "stop" and answer.status not in RAY_ENDED:
            await self._call(ask, "POST", f"{job}/stop", expected=(200, 400, 404))
        if not ask.job_id:
            return answer
        status, raw = await self._call(ask, "GET", job, expected=(200, 404))
        if status == 404:
            if self._submitted and not answer.status:  # it took the job, so it has forgotten it
                answer = dataclasses.replace(answer, status="PENDING")
            return dataclasses.replace(answer, known=False)
        info = _object(raw)
        if info.get("status") not in ("PENDING", "RUNNING", *RAY_ENDED):
            raise Unanswered(f"its reply is not a job's record: {raw[:100]!r}")
        message, started, ended = (
            str(info.get("message") or "")[-30_000:],
            _time(info.get("start_time")),
            _time(info.get("end_time")),
        )
        return dataclasses.replace(
            answer, known=True, status=info["status"], message=message, started=started, ended=ended
        )

    async def _session(self, ask: JobRequest) -> str:
        status, raw = await self._call(ask, "GET", "/api/version", expected=(200, 404))
        return str(_object(raw).get("session_name") or "")[:200] if status == 200 else ""

    async def _submit(self, ask: JobRequest) -> str:
        """Ray refuses an id that it has, so repeating this is safe for as long as it is the same Ray."""
        if ask.session and await self._session(ask) != ask.session:
            return "its head restarted while the job was being sent, and the job may already have run"
        try:
            self._client.fence()
        except ApiError as error:
            raise Unanswered(error.message) from None
        status, raw = await self._call(ask, "POST", "/api/jobs/", ask.body, expected=(200, 400, 500))
        text = raw.decode(errors="replace")
        if status == 200:
            _object(raw)
        elif not any(words in text for words in DUPLICATE):
            if status == 400:
                return text.strip() or "HTTP 400"
            raise Unanswered(f"HTTP 500: {text[-300:]}")
        self._submitted = True
        return ""

    async def _call(
        self, ask: JobRequest, method: str, path: str, body: Obj | None = None, *, expected: tuple[int, ...]
    ) -> tuple[int, bytes]:
        seconds, data = (SUBMIT_DEADLINE, orjson.dumps(body)) if body else (DEADLINE, None)
        try:
            async with asyncio.timeout(seconds):
                headers = await self._headers(ask) | ({"Content-Type": "application/json"} if data else {})
                async with self._open(ask, method, path, data, headers) as reply:
                    raw = bytearray()
                    while chunk := await reply.content.readany():
                        raw += chunk
                        if len(raw) > LARGEST_REPLY:
                            raise Unanswered(f"its reply is larger than {LARGEST_REPLY // 2**20} MiB")
        except TimeoutError:
            raise Unanswered(f"no reply within {seconds} s") from None
        except (aiohttp.ClientError, ApiError, OSError, ValueError) as error:
            raise Unanswered(str(error) or type(error).__name__) from None
        if reply.status in (401, 403):
            raise Unanswered(f"HTTP {reply.status}: it refuses the operator's token, or wants one", locked_out=True)
        # Ray's own errors are plain text. A 404 in any other form is a proxy's, and says nothing about the job.
        if reply.status not in expected or (
            reply.status != 200 and reply.content_type in ("application/json", "text/html")
        ):
            text = raw[:200].decode(errors="replace")
            raise Unanswered(f"HTTP {reply.status}: {text.replace(self._token[1], '...') if self._token else text}")
        return reply.status, bytes(raw)

    def _open(self, ask: JobRequest, method: str, path: str, data: bytes | None, headers: dict[str, str]) -> Any:
        if self._config.use_kubernetes_proxy:
            return self._client.open(
                method, f"{kinds.SERVICE.path(ask.namespace, ask.service)}:{ask.port}/proxy{path}", None, data, headers
            )
        url = URL(
            f"http://{ask.service}.{ask.namespace}.svc.{self._config.cluster_domain}:{ask.port}{path}", encoded=True
        )
        return self._http.request(method, url, data=data, headers=headers, allow_redirects=False)

    async def _headers(self, ask: JobRequest) -> dict[str, str]:
        auth = ask.auth
        if auth.mode != "token" or not (auth.token or auth.secret):
            return {}
        if self._token is None or self._token[0] != auth:
            token = auth.token
            if not token:
                secret = await self._client.get(kinds.SECRET, ask.namespace, auth.secret)
                with contextlib.suppress(ValueError):
                    token = base64.b64decode(dig(secret, "data", {}).get(auth.key, "")).decode().strip()
            if not token or not token.isprintable():
                raise Unanswered(f"Secret {auth.secret} has no token under the key {auth.key}", locked_out=True)
            self._token = auth, token
        return {"x-ray-authorization": f"Bearer {self._token[1]}"}


def _object(raw: bytes) -> Obj:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(raw), dict):
            return value
    raise Unanswered(f"its reply is not JSON: {raw[:100]!r}")


def _time(milliseconds: object) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e14 else 0
