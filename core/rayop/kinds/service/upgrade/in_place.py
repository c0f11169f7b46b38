"""The edits that reach a running cluster: added groups, sizes, tolerations, scheduling gates, labels and annotations.

Ray's autoscaler, job queues and people edit the cluster too. So a field of its spec is written when the config's value
changes, and is not put back when the cluster's does."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping

from rayop.api import names
from rayop.kinds.service import render
from rayop.kinds.service.clusters.cluster import ServiceCluster
from rayop.kinds.service.clusters.fingerprint import POD_ANNOTATIONS, POD_FIELDS, SIZE_FIELDS, groups_of
from rayop.kinds.service.service import Service
from rayop.kube.kinds import Obj, dig
from rayop.reconcile.plan import difference


def update_in_place(service: Service, cluster: ServiceCluster) -> None:
    """For a cluster that is up to date, or that will never be replaced."""
    if cluster.record.applied != service.in_place_digests:
        _update_groups(service, cluster)
    _update_metadata(service, cluster)


def _update_groups(service: Service, cluster: ServiceCluster) -> None:
    spec = copy.deepcopy(cluster.obj["spec"])
    running, applied = groups_of(spec), dict(cluster.record.applied)
    may_add_groups = service.is_up_to_date(cluster)
    for name, wanted in groups_of(service.cluster_config).items():
        before, now = applied.get(name, {}), service.in_place_digests[name]
        if name in running:
            edited = [field for field in (*SIZE_FIELDS, *POD_FIELDS) if before.get(field) != now.get(field)]
            if cluster.ray.spec.enable_in_tree_autoscaling and "replicas" in edited:
                edited.remove("replicas")
            _copy_fields(edited, wanted, running[name])
        elif may_add_groups:
            spec["workerGroupSpecs"] = [*(spec.get("workerGroupSpecs") or ()), wanted]
        else:
            continue
        applied[name] = now
    cluster.spec_changes |= difference(cluster.obj["spec"], spec)
    cluster.record = cluster.record.replace(applied=applied)
    if may_add_groups:
        cluster.record = cluster.record.replace(fingerprint=service.fingerprint)


def _copy_fields(fields: list[str], source_group: Obj, target_group: Obj) -> None:
    for field in fields:
        source, target = source_group, target_group
        if field in POD_FIELDS:
            source, target = dig(source, "template.spec", {}), dig(target, "template.spec", {})
        if field in source:
            target[field] = source[field]
        else:
            target.pop(field, None)


def _update_metadata(service: Service, cluster: ServiceCluster) -> None:
    meta, record = cluster.obj["metadata"], cluster.record
    labels = service.labels | render.origin_labels(service.name)
    annotations = render.inherited_annotations(service)
    cluster.label_changes |= _changes(dig(meta, "labels", {}), labels, record.labels)
    changes = _changes(dig(meta, "annotations", {}), annotations, record.annotations)
    cluster.annotation_changes |= {key: text for key, text in changes.items() if key not in POD_ANNOTATIONS}
    cluster.record = record.replace(labels=tuple(sorted(service.labels)), annotations=tuple(sorted(annotations)))


def _changes(actual: Mapping[str, str], wanted: Mapping[str, str], copied: Collection[str]) -> dict[str, str | None]:
    """`copied` are the keys that came from the service before. Any other key is someone else's."""
    removed = {key: None for key in copied if key in actual and key not in wanted}
    return {**removed, **{key: text for key, text in wanted.items() if actual.get(key) != text}}


def count_worker_groups(cluster: ServiceCluster) -> None:
    """KubeRay's annotation, for the active cluster. One that KubeRay stamped keeps the count of its hash."""
    if names.HASHED_BY not in cluster.ray.annotations:
        cluster.set_annotation(render.WORKER_GROUP_COUNT, str(len(cluster.ray.spec.worker_group_specs)))
