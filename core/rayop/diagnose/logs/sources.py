"""The three places that may have an attempt's log: Ray, a submitter's container, and the Secret with its end."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple

from rayop.api import kinds
from rayop.cache.pod import Pod, main_container
from rayop.diagnose.ray_access import proxied_dashboard
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.log.polls import WHOLE, log_path
from rayop.kinds.job.log.tail import CUT_KEY, LOG_KEY, secret_name
from rayop.kinds.job.ray.head import how_head_was_lost
from rayop.kinds.job.submitter.end import STOPPED_AT
from rayop.kinds.job.submitter.keep import kept_name
from rayop.kube.connection.client import DEADLINE_SECONDS, Client, decode
from rayop.kube.errors import ApiError
from rayop.kube.kinds import dig
from rayop.operator.polling.dashboard import DashboardError
from rayop.operator.polling.redaction import without_token

Chunks = AsyncGenerator[bytes]


class Unreadable(Exception):
    """A source gives no log, or no more of it."""


class Source(NamedTuple):
    name: str
    read: Callable[[], Chunks]
    """From the start. Raises Unreadable."""
    has_end: bool = False
    """It is known to have the log's last line."""


class Tail(NamedTuple):
    text: str
    is_cut: bool


class Sources:
    def __init__(self, client: Client, follow: bool) -> None:
        self._client, self._follow = client, follow
        self._token = ""

    def without_token(self, text: str) -> str:
        return without_token(text, self._token)

    def of(self, job: Attempt, attempt: int, is_over: bool) -> list[Source]:
        """The best first."""
        follow = self._follow and not is_over
        is_current = bool(job.key) and attempt == job.record.attempt
        sources = []
        if is_current and _is_in_ray(job):
            sources.append(Source("Ray", lambda: self._from_ray(job, follow), has_end=not follow))
        pods = [*_kept_pods(job, attempt), *(job.submitters.pods if is_current else ())]
        if started := [pod for pod in pods if pod.phase != "Pending"]:
            sources.append(self._container(job, max(started, key=_completeness), "", follow))
        if is_current and job.head and job.mode.sidecar_name:
            sources.append(self._container(job, job.head, job.mode.sidecar_name, follow))
        return sources

    async def tail(self, job: Attempt, attempt: int) -> Tail | None:
        """Raises Unreadable."""
        try:
            secret = await self._client.get(kinds.SECRET, job.namespace, secret_name(job.obj, attempt))
        except ApiError as error:
            raise Unreadable(error.message) from None
        data = dig(secret, "data", {})
        if LOG_KEY not in data:
            return None
        return Tail(base64.b64decode(data[LOG_KEY]).decode(errors="replace"), CUT_KEY in data)

    async def _from_ray(self, job: Attempt, follow: bool) -> Chunks:
        address = job.cluster.dashboard_address if job.cluster else None
        if address is None:
            why = job.world.read.unavailable(kinds.HEAD_SERVICE, job.namespace)
            raise Unreadable(why or "the cluster has no head, or no Service that leads to it")
        async with proxied_dashboard(self._client, job.world.config) as dashboard:
            try:
                async with dashboard.stream(address, log_path(job.job_id, WHOLE, follow)) as body:
                    self._token = dashboard.token
                    async for chunk in body.iter_any():
                        yield chunk
            except DashboardError as error:
                raise Unreadable(str(error)) from None

    def _container(self, job: Attempt, pod: Pod, container: str, follow: bool) -> Source:
        async def read() -> Chunks:
            try:
                obj = await self._client.call("GET", path := kinds.POD.path(job.namespace, pod.name))
                query = {"container": container or main_container(obj["spec"])["name"], "follow": str(follow).lower()}
                async with (
                    asyncio.timeout(DEADLINE_SECONDS) as opening,
                    self._client.open("GET", f"{path}/log", query) as reply,
                ):
                    if not reply.ok:
                        decode(reply.status, await reply.read())
                    opening.reschedule(None)
                    async for chunk in reply.content.iter_any():
                        yield chunk
            except ApiError as error:
                raise Unreadable(error.message) from None
            except TimeoutError:
                raise Unreadable(f"its node did not answer within {DEADLINE_SECONDS} s") from None

        return Source(f"pod {pod.name}", read, has_end=pod.phase == "Succeeded")


def _is_in_ray(job: Attempt) -> bool:
    """Until the status has Ray's word, an id that the user chose may be that of someone else's job."""
    is_ours = bool(job.stored.job_status) or (job.running and not (job.shared and job.spec.job_id))
    return is_ours and not how_head_was_lost(job)


def _kept_pods(job: Attempt, attempt: int) -> list[Pod]:
    kept = job.world.read.pod_indexes(kinds.SUBMITTER_POD, job.namespace, kept_name(job.name, attempt))
    return list(kept.get("", ()))


def _completeness(pod: Pod) -> tuple[bool, bool, float]:
    """Each pod of a Job copies the log from its start, but for one that replaces a pod that we stopped."""
    return pod.phase == "Succeeded", STOPPED_AT in pod.annotations, pod.created
