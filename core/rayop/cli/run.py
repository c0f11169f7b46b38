"""`rayop run`: the operator. It takes KubeRay's flags as Go spells them."""

from __future__ import annotations

import importlib
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rayop.cli import options

SWITCHES = ("enable-leader-election", "enable-metrics", "use-kubernetes-proxy", "enable-batch-scheduler")
IGNORED_SWITCHES = ("forced-cluster-upgrade", "zap-devel")
IGNORED = ("zap-encoder", "zap-log-level", "zap-stacktrace-level", "zap-time-encoding")
"""Flags that take a value, and have no effect."""
KEYS = {"health_probe_bind_address": "probeAddr", "log_file_path": "logFile"}


def go_style(arguments: list[str]) -> list[str]:
    """Go's flags take one dash or two, and a switch takes `=false` or nothing."""
    words = []
    remaining = iter(arguments)
    for word in remaining:
        flag = re.fullmatch(r"--?([a-z][-a-z]+)(=.*)?", word, re.DOTALL)
        if not flag:
            words.append(word)
            continue
        name, assignment = flag[1], flag[2] or ""
        if name in (*IGNORED, *IGNORED_SWITCHES):
            print(f"--{name} has no effect in rayop", file=sys.stderr)
            if name in IGNORED and not assignment:
                next(remaining, None)  # its value
        elif name in SWITCHES and not assignment:
            words.append(f"--{name}=true")
        else:
            words.append(f"--{name}{assignment}")
    return words


def _import_structlog_without_rich() -> None:
    """structlog imports rich if it can, and with it pygments: 3 MB, for tracebacks that the operator prints plain."""
    if "rich" in sys.modules:
        return
    sys.modules["rich"] = None  # type: ignore[assignment]  # makes its import fail
    try:
        importlib.import_module("structlog")
    finally:
        del sys.modules["rich"]


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def command(
    ctx: typer.Context,
    config: Annotated[Path | None, _option("The config file. Flags and RAYOP_* variables override it.", "FILE")] = None,
    kubeconfig: Annotated[str | None, _option("Default: $KUBECONFIG, ~/.kube/config, then in-cluster.", "FILE")] = None,
    context: Annotated[str | None, _option("The kubeconfig's context.", "NAME")] = None,
    batch_scheduler: Annotated[str | None, _option("The default placement plugin.", "NAME")] = None,
    also_enabled: Annotated[str | None, _option("Other placement plugins that a workload may pick.", "A,B")] = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    observers: Annotated[str | None, _option("The plugins that are told what happens.", "A,B")] = None,
    enable_batch_scheduler: Annotated[str | None, _option("KubeRay's older switch.", "[=BOOL]")] = None,
    watch_namespace: Annotated[str | None, _option("The namespaces to serve. Default: all.", "A,B")] = None,
    enable_leader_election: Annotated[str | None, _option("Default: true.", "[=BOOL]")] = None,
    leader_election_namespace: Annotated[str | None, _option("Where the Lease is.", "NAME")] = None,
    leader_election_id: Annotated[str | None, _option("The Lease's name.", "NAME")] = None,
    reconcile_concurrency: Annotated[str | None, _option("Passes at once in a namespace. Default: 16.", "N")] = None,
    qps: Annotated[str | None, _option("A limit on API requests a second.", "N")] = None,
    burst: Annotated[str | None, _option("Requests that may exceed --qps at once.", "N")] = None,
    use_kubernetes_proxy: Annotated[str | None, _option("Reach Ray through the API server.", "[=BOOL]")] = None,
    feature_gates: Annotated[str | None, _option("KubeRay's gates.", "NAME=BOOL,...")] = None,
    metrics_addr: Annotated[str | None, _option("For /metrics. Default: :8080.", "HOST:PORT")] = None,
    health_probe_bind_address: Annotated[
        str | None, _option("For /healthz and /readyz. Default: :8082.", "HOST:PORT")
    ] = None,
    enable_metrics: Annotated[str | None, _option("Also export the kuberay_* series.", "[=BOOL]")] = None,
    log_level: Annotated[str | None, _option("debug, info, warning or error.", "LEVEL")] = None,
    log_file_path: Annotated[str | None, _option("Also log to this file.", "FILE")] = None,
    log_stdout_encoder: Annotated[str | None, _option("json or console.", "FORMAT")] = None,
    log_file_encoder: Annotated[str | None, _option("json or console.", "FORMAT")] = None,
) -> None:
    """Run the operator."""
    from pydantic.alias_generators import to_camel

    from rayop.config.secret_settings import with_secrets
    from rayop.config.settings import load_config

    given = {
        KEYS.get(name, to_camel(name)): value
        for name, value in ctx.params.items()
        if value is not None and name not in ("config", "kubeconfig", "context", "admission", "edit")
    }
    settings = load_config(config, given | options.flags(batch_scheduler, admission, edit), os.environ)

    _import_structlog_without_rich()
    os.environ.setdefault("FROZENLIST_NO_EXTENSIONS", "1")  # aiohttp hardly uses it, and its C++ library takes 1 MB
    from rayop.operator.main import run

    raise typer.Exit(run(with_secrets(settings), kubeconfig, context))
