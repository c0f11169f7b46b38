"""Watches one RayJob, so that its result is known even if it deletes itself between two snapshots."""

from __future__ import annotations

import asyncio
import dataclasses

from rayop.api import kinds
from rayop.kube.connection.client import Client
from rayop.kube.errors import ApiError
from rayop.kube.informer import Informer
from rayop.kube.kinds import Kind, Obj, dig


class LastSeen:
    """An informer's handler. Cancel `task` when it is no longer needed."""

    def __init__(self, client: Client, job: Obj) -> None:
        self._job, meta = job, job["metadata"]
        only_this_job = dataclasses.replace(kinds.RAY_JOB, fields=f"metadata.name={meta['name']}")
        self.task = asyncio.create_task(Informer(client, only_this_job, meta["namespace"], self).run())

    @property
    def finished_job(self) -> Obj | None:
        return self._job if dig(self._job, "status.endTime") else None

    def on_update(self, kind: Kind, obj: Obj) -> None:
        if obj["metadata"]["uid"] == self._job["metadata"]["uid"]:
            self._job = obj

    def on_delete(self, kind: Kind, obj: Obj) -> None:
        self.on_update(kind, obj)

    def on_listed(self, kind: Kind, namespace: str, present: set[tuple[str, str]], list_version: int) -> None:
        """A job that is not listed is gone, and the snapshot shows that."""

    def on_refused(self, kind: Kind, namespace: str, error: ApiError) -> None:
        """Then the snapshots alone follow the job."""
