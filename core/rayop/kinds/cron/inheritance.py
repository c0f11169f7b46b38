"""What a RayCronJob's jobs get of its metadata. `jobTemplate` has none of its own."""

from __future__ import annotations

from collections.abc import Iterable

from rayop.api import names
from rayop.kinds.cron import policy
from rayop.kube.kinds import Obj, dig
from rayop.plugin.plugin import Plugin

TRACKING_LABELS = (
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/",
    "objectset.rio.cattle.io/",
)
"""How the labels start by which a deployment tool knows its own objects. It would prune a job that had one."""


def inherited_labels(cron_job: Obj) -> dict[str, str]:
    labels = dig(cron_job, "metadata.labels", {})
    return {key: value for key, value in labels.items() if not key.startswith(TRACKING_LABELS)}


def inherited_annotations(cron_job: Obj, plugins: Iterable[Plugin]) -> dict[str, str]:
    """Those that rayop or a plugin reads on a job. Most others are a tool's notes about the RayCronJob itself."""
    read_by_plugins = {key for plugin in plugins for key in plugin.declaration.labels}

    def is_for_jobs(key: str) -> bool:
        if key.startswith("rayop.io/"):
            return key not in (*policy.ANNOTATIONS, *names.OF_ONE_OBJECT)
        return key == names.SCHEDULER or key in read_by_plugins

    return {key: value for key, value in dig(cron_job, "metadata.annotations", {}).items() if is_for_jobs(key)}
