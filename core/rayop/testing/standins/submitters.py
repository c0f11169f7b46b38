"""Whoever sends jobs to Ray, other than the operator: submitter pods, sidecars, and the users of InteractiveMode."""

from __future__ import annotations

import re

from rayop.api import kinds, names
from rayop.cache.pod import main_container
from rayop.kinds.job.spec import RAY_ENDED, State, SubmissionMode
from rayop.kinds.job.submitter.program import RAY_STATUS_PREFIX
from rayop.kube.kinds import Obj, dig
from rayop.offline import ApiServer
from rayop.testing.standins.kubelet import Exit, container_status, env, phase, set_pod
from rayop.testing.standins.ray import Ray
from rayop.testing.standins.session import Session

SCRIPT_ARGUMENTS = re.compile(r" (?P<session>\S+) (?P<nodes>\d+); }$", re.MULTILINE)
"""Where the submitter's script names the only session that it may submit to, and how many nodes it waits for."""
MARK = re.compile(rf'"{names.MARK_KEY}":"([^"]+)"')


class Submitters:
    def __init__(self, server: ApiServer, ray: Ray) -> None:
        self._server, self._ray = server, ray
        self._following: set[str] = set()
        """The UIDs of the pods that have sent their job, and now follow its log."""

    def run(self) -> None:
        """Each takes one step: it sends its job, or exits because the job has ended or is lost."""
        for pod in self._server.all("Pod"):
            if phase(pod) == "Running" and dig(pod, "spec.activeDeadlineSeconds") == 1:  # the kubelet stops it
                set_pod(self._server, pod, "Failed")
                continue
            for container in _running_submitters(pod):
                if kinds.POD.selects(pod):
                    self._run_sidecar(pod, container)
                else:
                    self._run_pod(pod, container)
        for job in self._server.all(kinds.RAY_JOB):
            self._submit_by_hand(job)

    def _run_pod(self, pod: Obj, container: Obj) -> None:
        service = env(container)["RAY_DASHBOARD_ADDRESS"].partition(".")[0]
        session = self._ray.session_behind(pod["metadata"]["namespace"], service)
        status, (meant_for, _) = _job_status(session, container), _script_arguments(container)
        job_is_lost = pod["metadata"]["uid"] in self._following and not status
        wrong_ray = session is not None and meant_for not in ("", session.name)
        if status in RAY_ENDED:
            set_pod(self._server, pod, "Succeeded", {container["name"]: Exit(0, RAY_STATUS_PREFIX + status)})
        elif job_is_lost or wrong_ray:
            set_pod(self._server, pod, "Failed")
        elif session:
            self._submit(pod, container, session)

    def _run_sidecar(self, pod: Obj, container: Obj) -> None:
        meta = pod["metadata"]
        cluster = meta["namespace"], meta["labels"][names.CLUSTER]
        session = self._ray.session_of(*cluster)
        status, (_, nodes) = _job_status(session, container), _script_arguments(container)
        if meta["uid"] not in self._following:
            if session and len(self._ray.nodes(*cluster)) >= nodes:
                self._submit(pod, container, session)
        elif status != "RUNNING":
            end = Exit(0 if status == "SUCCEEDED" else 1, RAY_STATUS_PREFIX + status if status else "")
            restarts = container_status(pod, main_container(pod["spec"])["name"]).get("restartCount", 0)
            set_pod(self._server, pod, "Running", {container["name"]: end}, restarts)

    def _submit(self, pod: Obj, container: Obj, session: Session) -> None:
        self._following.add(pod["metadata"]["uid"])
        self._ray.submit(session, _job_id(container), metadata=_metadata(container))

    def _submit_by_hand(self, job: Obj) -> None:
        status = job.get("status") or {}
        awaited = status.get("jobDeploymentStatus") == State.RUNNING and not status.get("jobStatus")
        if awaited and dig(job, "spec.submissionMode") == SubmissionMode.INTERACTIVE:
            session = self._ray.session_of(job["metadata"]["namespace"], status["rayClusterName"])
            if session:
                self._ray.submit(session, status["jobId"])


def _running_submitters(pod: Obj) -> list[Obj]:
    if phase(pod) != "Running":
        return []
    return [
        container
        for container in dig(pod, "spec.containers", ())
        if "RAY_JOB_SUBMISSION_ID" in env(container)
        and not dig(container_status(pod, container["name"]), "state.terminated")
    ]


def _job_id(container: Obj) -> str:
    return str(env(container)["RAY_JOB_SUBMISSION_ID"]).replace("$$", "$")  # as the kubelet expands it


def _metadata(container: Obj) -> Obj:
    """Of all that the script sends, only the mark."""
    found = MARK.search("\n".join(container.get("args", ())))
    return {names.MARK_KEY: found[1]} if found else {}


def _job_status(session: Session | None, container: Obj) -> str:
    """Empty if no Ray is there, or it does not know the job."""
    record = session.jobs.get(_job_id(container)) if session else None
    return str(record["status"]) if record and _metadata(container).items() <= record["metadata"].items() else ""


def _script_arguments(container: Obj) -> tuple[str, int]:
    """The session and the count of nodes. A command of the user's own has neither."""
    found = SCRIPT_ARGUMENTS.search("\n".join(container.get("args", ())))
    return (found["session"].strip("'"), int(found["nodes"])) if found else ("", 0)
