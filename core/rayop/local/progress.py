"""Follows a run to its end: its jobs' states, messages and output, its pods' troubles, its gangs, its services."""

from __future__ import annotations

import asyncio
import math
import select
import time
from collections.abc import Sequence
from pathlib import Path

import aiohttp
import yaml

from rayop.errors import UserError
from rayop.kinds.job.spec import RAY_ENDED
from rayop.kube.kinds import Kind, Obj
from rayop.local import files
from rayop.local.api import Api
from rayop.local.launcher import Cluster
from rayop.local.service_progress import ServiceProgress
from rayop.local.terminal import Terminal, short_name

_FINAL_STATES = ("Complete", "Failed", "ValidationFailed")
_POLL_SECONDS = 0.3
_MAX_LINE_BYTES = 2**20
_RELEASE_SECONDS = 15
"""How long to stay after the last job, to show its scheduler's objects go."""


async def follow(
    cluster: Cluster, kinds: Sequence[Kind], terminal: Terminal, timeout: float | None, has_jobs: bool
) -> bool:
    """Whether every RayJob succeeded and every RayService answered. `kinds` are the scheduler's objects to show."""
    async with Api(cluster.url, cluster.ca, cluster.token) as api:
        progress = _Progress(api, cluster.folder / "pods", kinds, terminal)
        services = ServiceProgress(api, terminal)
        watch = asyncio.create_task(progress.watch_jobs())

        async def poll() -> None:
            await asyncio.wait([watch], timeout=_POLL_SECONDS)
            if watch.done():
                watch.result()
            await progress.poll()
            await services.poll()

        try:
            deadline = time.monotonic() + (math.inf if timeout is None else timeout)
            await poll()
            while progress.waiting or services.waiting or (has_jobs and not progress.jobs):
                if progress.waiting and time.monotonic() > deadline:
                    raise UserError(f"{', '.join(progress.waiting)} did not end within {timeout:g} s (--timeout)")
                if services.waiting and time.monotonic() > deadline:
                    raise UserError(f"{', '.join(services.waiting)} did not answer within {timeout:g} s (--timeout)")
                await poll()
            deadline = time.monotonic() + _RELEASE_SECONDS
            while progress.objects and time.monotonic() < deadline:
                if not progress.expects_pods_to_go():
                    deadline = min(deadline, time.monotonic() + 1)
                await poll()
        except aiohttp.ClientError:
            if select.select([cluster.report], [], [], 10)[0]:
                raise cluster.wait_for_breakdown() from None
            raise
        finally:
            watch.cancel()
    return all([progress.show_results(), services.show_results()])


class _Progress:
    def __init__(self, api: Api, pods_folder: Path, kinds: Sequence[Kind], terminal: Terminal) -> None:
        self._api, self._pods_folder, self._kinds, self._terminal = api, pods_folder, kinds, terminal
        self.jobs: dict[str, Obj] = {}
        self._job_snapshots: list[dict[str, Obj]] = []
        self._live_pods: dict[str, Obj] = {}
        self._pods: dict[str, Obj] = {}
        """Every pod seen, as last seen: its files outlast it."""
        self.objects: dict[str, Obj] = {}
        self._attempts: dict[tuple[str, str, str], str] = {}
        """The job's name, by the namespace, cluster and Ray job id of each attempt seen."""
        self._last_shown: dict[object, str] = {}
        self._log_offsets: dict[Path, int] = {}

    @property
    def waiting(self) -> list[str]:
        """The names of the jobs that have not ended."""
        return [short_name(job) for job in self.jobs.values() if _state(job) not in _FINAL_STATES]

    async def watch_jobs(self) -> None:
        """Jobs are watched, where the rest is polled, since one can delete itself as soon as it ends."""
        jobs: dict[str, Obj] = {}
        await self._api.mirror("/apis/ray.io/v1/rayjobs", jobs, lambda: self._job_snapshots.append(dict(jobs)))

    async def poll(self) -> None:
        # Jobs first: output that is read after a job is seen to have ended is complete.
        changes, self._job_snapshots = self._job_snapshots, []
        self._live_pods = _by_uid(await self._api.list("/api/v1/pods"))
        self._pods |= self._live_pods
        for job in (job for jobs in changes for job in jobs.values()):
            status = job.get("status", {})
            if status.get("rayClusterName") and status.get("jobId"):
                self._attempts[job["metadata"]["namespace"], status["rayClusterName"], status["jobId"]] = short_name(
                    job
                )
        self._show_output()
        await self._show_troubles()
        for jobs in changes:
            for uid, job in self.jobs.items():
                if uid not in jobs and _state(job) not in _FINAL_STATES:
                    raise UserError(f"RayJob {short_name(job)} was deleted before it ended")
            self.jobs |= jobs
            for job in jobs.values():
                self._show_job(job)
        await self._show_objects()

    def expects_pods_to_go(self) -> bool:
        """Whether a job that shuts its cluster down at once still has pods."""
        clusters = {_cluster(pod) for pod in self._live_pods.values()}
        return any(
            (job["metadata"]["namespace"], job["status"].get("rayClusterName", "")) in clusters
            for job in self.jobs.values()
            if job["spec"].get("shutdownAfterJobFinishes") and not job["spec"].get("ttlSecondsAfterFinished")
        )

    def show_results(self) -> bool:
        """Returns whether every job succeeded."""
        self._show_output(last=True)
        failed = [job for job in self.jobs.values() if not _succeeded(job)]
        if any(job["status"].get("jobStatus") not in ("FAILED", "STOPPED") for job in failed):
            self._show_failed_containers()  # Ray has no verdict, so the cause is not in the job's output
        for job in self.jobs.values():
            if job in failed:
                why = job["status"].get("reason") or job["status"].get("jobStatus")
                self._terminal.say(f"RayJob {short_name(job)} did not succeed: {why}", "red")
            else:
                self._terminal.say(f"RayJob {short_name(job)} succeeded", "green")
        return not failed

    def _show_if_changed(self, subject: object, text: str, colour: str | None = None) -> None:
        if self._last_shown.get(subject) != text:
            self._last_shown[subject] = text
            self._terminal.say(text, colour)

    def _show_job(self, job: Obj) -> None:
        if not (state := _state(job)):
            return
        status = job["status"]
        said = status.get("jobStatus")  # it stays RUNNING when an attempt ends without Ray's verdict
        ray = f", Ray job {said}" if said in RAY_ENDED or (said and state == "Running") else ""
        # After its first line, Ray's message repeats the job's output.
        message = status.get("message", "").partition("\n")[0] if ray else status.get("message", "")
        self._show_if_changed(
            job["metadata"]["uid"], f"RayJob {short_name(job)}: {state}{ray}" + (f": {message}" if message else "")
        )

    async def _show_objects(self) -> None:
        objects: dict[str, Obj] = {}
        for kind in self._kinds:
            objects |= _by_uid([item | {"kind": kind.name} for item in await self._api.list(kind.path())])
        for uid, item in objects.items():
            title = f"{item['kind']} {short_name(item)}"
            spec = yaml.safe_dump(_without_templates(item.get("spec", {})), default_flow_style=None, width=100)
            self._show_if_changed((uid, "spec"), f"{title}\n{spec}", "magenta")
            status = item.get("status", {})
            true = [condition["type"] for condition in status.get("conditions") or [] if condition["status"] == "True"]
            if state := status.get("phase") or ", ".join(true):
                self._show_if_changed((uid, "state"), f"{title}: {state}", "magenta")
        for uid, item in self.objects.items():
            if uid not in objects:
                self._terminal.say(f"{item['kind']} {short_name(item)}: released", "magenta")
        self.objects = objects

    async def _show_troubles(self) -> None:
        """What keeps a pod from starting here, though it might start on a real cluster."""
        for uid, pod in self._pods.items():
            for status in _containers(pod):
                message = status["state"].get("waiting", {}).get("message")
                terminated = status["state"].get("terminated", {})
                if not message and terminated.get("reason") == "StartError":
                    message = terminated["message"]
                if message:
                    self._show_if_changed(
                        (uid, status["name"]), f"Pod {short_name(pod)}, {status['name']}: {message}", "yellow"
                    )
        for event in await self._api.list("/api/v1/events?fieldSelector=reason=FailedMount"):
            self._show_if_changed(
                event["metadata"]["uid"], f"Pod {event['involvedObject']['name']}: {event['message']}", "yellow"
            )

    def _show_output(self, *, last: bool = False) -> None:
        for (namespace, cluster, job_id), name in self._attempts.items():
            for pod in self._pods.values():
                if _cluster(pod) == (namespace, cluster):
                    for log in files.driver_logs(self._pods_folder / files.folder_name(pod), job_id):
                        self._quote(name, log, last)

    def _quote(self, name: str, log: Path, last: bool) -> None:
        with log.open("rb") as file:
            file.seek(self._log_offsets.get(log, 0))
            while line := file.readline(_MAX_LINE_BYTES):
                still_being_written = not line.endswith(b"\n") and len(line) < _MAX_LINE_BYTES
                if still_being_written and not last:
                    break
                self._terminal.quote(name, line.decode(errors="replace"))
                self._log_offsets[log] = file.tell()

    def _show_failed_containers(self) -> None:
        for pod in self._pods.values():
            for status in _containers(pod):
                code = status["state"].get("terminated", {}).get("exitCode")
                log = files.container_log(self._pods_folder / files.folder_name(pod), status)
                if code and "deletionTimestamp" not in pod["metadata"] and log.exists():
                    self._terminal.say(f"Pod {short_name(pod)}, {status['name']}: exit code {code}", "yellow")
                    self._terminal.quote(status["name"], "\n".join(files.tail(log, 4096).splitlines()[-12:]))


def _by_uid(objects: list[Obj]) -> dict[str, Obj]:
    return {item["metadata"]["uid"]: item for item in objects}


def _state(job: Obj) -> str:
    return str(job.get("status", {}).get("jobDeploymentStatus", ""))


def _succeeded(job: Obj) -> bool:
    return _state(job) == "Complete" and job["status"].get("jobStatus") == "SUCCEEDED"


def _cluster(pod: Obj) -> tuple[str, str | None]:
    return pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get("ray.io/cluster")


def _containers(pod: Obj) -> list[Obj]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _without_templates(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_templates(item) for key, item in value.items() if key != "template"}
    return [_without_templates(item) for item in value] if isinstance(value, list) else value
