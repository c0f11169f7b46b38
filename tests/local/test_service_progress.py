"""What `rayop local run` takes for a service's answer."""

import asyncio
from unittest.mock import Mock

import pytest

from rayop.local.service_progress import ServiceProgress


class ReadyService:
    """An API server with one ready RayService, whose one route replies with `status`."""

    def __init__(self, status):
        self.status = status

    async def list(self, path):
        conditions = [{"type": name, "status": "True"} for name in ("Ready", "ApplicationsHealthy")]
        meta = {"name": "s", "namespace": "default"}
        return [{"metadata": meta, "spec": {"ports": [{"port": 8000}]}, "status": {"conditions": conditions}}]

    async def get_text(self, path):
        return (200, '{"/": "app"}') if path.endswith("/-/routes") else (self.status, "")


@pytest.mark.parametrize(("status", "answers"), [(200, True), (405, True), (500, True), (502, False), (503, False)])
def test_only_the_applications_own_reply_is_an_answer(status, answers):
    progress = ServiceProgress(ReadyService(status), Mock())
    asyncio.run(progress.poll())
    assert (progress.waiting, progress.show_results()) == ([], answers)
