"""Reaches a cluster's dashboard from outside, through the API server and with the user's own rights."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from rayop.config.settings import Config
from rayop.kube.connection.client import Client
from rayop.operator.polling import http_dashboard
from rayop.operator.polling.http_dashboard import HttpDashboard


@contextlib.asynccontextmanager
async def proxied_dashboard(client: Client, config: Config) -> AsyncIterator[HttpDashboard]:
    async with http_dashboard.session() as http:
        yield HttpDashboard(http, client, config.model_copy(update={"use_kubernetes_proxy": True}))
