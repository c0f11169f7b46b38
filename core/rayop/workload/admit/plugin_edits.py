"""Asks a workload's plugins for their edits to pod templates and children, and returns edited copies.

Nothing here changes the plan. Each function raises PluginError if a plugin fails: pass that to `plugin_calls.hold`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Literal, NamedTuple

from rayop.kube.frozen import freeze
from rayop.kube.kinds import Obj
from rayop.plugin.answers import ChildEdit, PodEdit
from rayop.plugin.edits import edit_child, edit_template, varies_by_replica
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.pod_patch import container_names
from rayop.plugin.workload import Child, PodSet, Workload
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.admit.selection import must_be_placed
from rayop.workload.admit.server_defaults import ServerDefaults

STOCK_SCHEDULER = "default-scheduler"


class EditedChild(NamedTuple):
    obj: Obj
    controlled: bool
    """Whether its owner reference is a controller reference."""


def first_editors(chain: PluginChain) -> tuple[Plugin, ...]:
    """The plugins whose pod edits come before any decision. The others' follow their own."""
    return tuple(plugin for plugin in chain.loaded if plugin.declaration.resizes_pods)


def edited_template(gang: Gang, pod_set: PodSet) -> Obj:
    """The template from which to make the pods of one of `gang.workload`'s pod sets."""
    return dict(_edited_pod_set(gang, pod_set).template)


def admission_labels(gang: Gang, pod_set: PodSet) -> set[str]:
    """The keys of the labels that admission plugins give the pods of one of `gang.workload`'s pod sets."""
    edits = (_pod_edit(gang, plugin, pod_set) for plugin in gang.chain.loaded if plugin.declaration.role == "admission")
    return {key for edit in edits if edit for key in edit.labels}


def _edited_pod_set(gang: Gang, pod_set: PodSet) -> PodSet:
    for plugin in gang.pending_editors:
        edit = _pod_edit(gang, plugin, pod_set)
        if plugin.declaration.role == "placement" and _keeps_owners_scheduler(gang, pod_set, edit):
            edit = dataclasses.replace(edit or PodEdit(), scheduler_name=plugin.scheduler_name or STOCK_SCHEDULER)
        if edit is None:
            continue
        if not pod_set.indexed and varies_by_replica(edit):
            raise PluginError(plugin.name, f"it may not use EACH_REPLICA: the pods of {pod_set.name} have no index")
        template = _apply(plugin, edit_template, dict(pod_set.template), edit)
        if edit.spec:
            pod_set = _resized(gang.chain, plugin, pod_set, template)
        pod_set = dataclasses.replace(pod_set, template=freeze(template))
    return pod_set


def _resized(chain: PluginChain, plugin: Plugin, pod_set: PodSet, edited: Obj) -> PodSet:
    """The pod set with the requests and the containers of the edited template."""
    unedited = dict(pod_set.template)
    defaults = ServerDefaults.read(chain.world, chain.namespace, [unedited, edited])
    requests = defaults.requests(edited)
    if plugin.declaration.role == "edit" or plugin.declaration.resizes_pods:
        pod_set = dataclasses.replace(pod_set, requests=requests)
    elif requests.as_json() != defaults.requests(unedited).as_json():
        fault = f"its PodEdit changes what the pods of {pod_set.name} request, after the gang was sized"
        raise PluginError(plugin.name, f"{fault}: declare `resizes_pods`")
    present = container_names(unedited["spec"])
    added = [name for name in container_names(edited["spec"]) if name not in present]
    return dataclasses.replace(pod_set, added_containers=(*pod_set.added_containers, *added))


def _pod_edit(gang: Gang, plugin: Plugin, pod_set: PodSet) -> PodEdit | None:
    view = gang.chain.view(plugin)
    return plugin.ask("add_metadata_to_pod", PodEdit, workload=gang.workload, pod_set=pod_set, view=view)


def _keeps_owners_scheduler(gang: Gang, pod_set: PodSet, placement: PodEdit | None) -> bool:
    """No plugin has chosen the `schedulerName`, so the one that its owner wrote would take the pod past them all."""
    if _sets_scheduler(placement) or not pod_set.template["spec"].get("schedulerName"):
        return False
    others = (_pod_edit(gang, plugin, pod_set) for plugin in gang.chain.loaded[:-1])
    return must_be_placed(gang.chain) and not any(map(_sets_scheduler, others))


def _sets_scheduler(edit: PodEdit | None) -> bool:
    return edit is not None and (bool(edit.scheduler_name) or "schedulerName" in edit.spec)


def with_edits_applied(gang: Gang) -> Gang:
    """The gang with its pending edits in the workload's pod sets, so that the next plugin sees them."""
    if not gang.pending_editors:
        return gang
    pod_sets = tuple(_edited_pod_set(gang, pod_set) for pod_set in gang.workload.pod_sets)
    revised = dataclasses.replace(gang.workload, pod_sets=pod_sets, priority=gang.chain.priority_of(pod_sets))
    return gang._replace(revised=revised, pending_editors=())


def edited_child(
    chain: PluginChain, role: Literal["cluster", "submitter", "cleanup"], obj: Obj, workload: Workload | None = None
) -> EditedChild:
    """The child with every plugin's edits. `workload` is shown to the plugins in place of the unedited one."""
    controlled = True
    for name in chain.names:
        plugin = chain.world.plugins[name]
        if "add_metadata_to_child" not in plugin.hooks:
            continue
        meta = obj["metadata"]
        child = Child(
            role=role, name=meta["name"], labels=freeze(meta["labels"]), annotations=freeze(meta.get("annotations", {}))
        )
        shown = workload or chain.workload
        edit = plugin.ask("add_metadata_to_child", ChildEdit, workload=shown, child=child, view=chain.view(plugin))
        if edit:
            obj = _apply(plugin, edit_child, obj, edit)
            if role == "cleanup" and not edit.controlled:
                controlled = False
    return EditedChild(obj, controlled)


def _apply(plugin: Plugin, apply: Callable[..., Obj], target: Obj, edit: PodEdit | ChildEdit) -> Obj:
    try:
        return apply(target, edit)
    except ValueError as error:
        raise PluginError(plugin.name, str(error)) from None
