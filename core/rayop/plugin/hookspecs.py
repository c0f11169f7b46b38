"""The hooks. A plugin is a module that implements any of them with `@hookimpl`, taking only the arguments it needs.

All but `call_scheduler` and `on_event` are synchronous, do no I/O, and give the same answer to the same inputs.
`settings` is always the plugin's own section of the config file, as an instance of its settings model.

A plugin implements a hook once, and its wrappers reach no other plugin. Roles and the config file set the order."""

from collections.abc import Mapping
from typing import Any

import pluggy

from rayop.plugin.answers import ChildEdit, Decision, Declaration, PodEdit, Wait
from rayop.plugin.events import WorkloadEvent
from rayop.plugin.lines import Place
from rayop.plugin.queues import Queues
from rayop.plugin.view import View
from rayop.plugin.workload import Child, Ending, PodSet, Workload

hookspec = pluggy.HookspecMarker("rayop")(firstresult=True)
hookimpl = pluggy.HookimplMarker("rayop")


@hookspec
def declare() -> Declaration | None:
    """Called once, on loading. It is the only required hook."""


@hookspec
def join_line(workload: Workload, settings: Any) -> Place | None:
    """For a plugin that declares `shares_out`: which line the workload is in, and where. None: it wants no share.

    A workload that holds a share stays in the line that gave it. Unimplemented: one line, highest priority first."""


@hookspec
def on_submission(workload: Workload, view: View, settings: Any) -> Decision | None:
    """Called on every pass while the workload wants pods, and first before any pod exists.

    Answer with the objects that should exist and a verdict. No pod is made until those objects exist. A plugin
    is called once those before it say proceed, and sees their pod edits and limits. Unimplemented, or None: proceed."""


@hookspec
def add_metadata_to_pod(workload: Workload, pod_set: PodSet, view: View, settings: Any) -> PodEdit | None:
    """Called once for each pod set's template, not for each pod, in a pass that may make pods of it.

    `pod_set` is one of `workload.pod_sets`. Pods that exist are never edited."""


@hookspec
def add_metadata_to_child(workload: Workload, child: Child, view: View, settings: Any) -> ChildEdit | None:
    """Called before a RayJob's RayCluster, the submitter Job or the Redis cleanup Job is made.

    `child.role` says which. The submitter's pod goes through `add_metadata_to_pod`. The cleanup Job's does not:
    it runs when the gang is gone."""


@hookspec
def on_terminal(workload: Workload, ending: Ending, view: View, settings: Any) -> Decision | None:
    """Called on every pass once an attempt has ended, for as long as a pod or one of the plugin's objects remains.

    Answer with what should still exist. Once `ending.over`, that must hold no quota. The next attempt starts only
    when the answer has been carried out. The verdict counts only while `ending.cluster_stays`.
    Unimplemented, or None: while the cluster stays, `on_submission` answers instead. Otherwise, or if it fails: keep
    everything until the last pod is gone, then delete it.
    Once a finished job's cluster and objects are gone and its `request` has succeeded, the next call is on deletion."""


@hookspec
def explain_wait(workload: Workload, view: View, settings: Any, detailed: bool) -> Wait | None:
    """Called while the workload is held or suspended, or a pod of it has no node. None: this scheduler is not why.

    `detailed` is true for `rayop explain` and `rayop plan`. Only then read other people's objects to fill in
    `Wait.details`, since in the operator each of their changes would wake this workload."""


@hookspec
def describe_queues(view: View, settings: Any) -> Queues | None:
    """Called by `rayop top`, and never by the operator. The view is of no workload: use `view.all` or `view.lines`.

    Unimplemented, or None: `top` sums the Ray pods under each `Decision.queue`, and shows no quota."""


@hookspec
async def call_scheduler(request: Mapping[str, Any], settings: Any) -> Any:
    """For a scheduler that is reached over the network. Called beside the passes with a Decision's `request`.

    It runs on the plugin's own event loop, with a deadline of 30 s. What it returns or raises comes back as
    `view.reply`. A request is sent again after a failure or a restart, so it must be safe to repeat."""


@hookspec
async def on_event(event: WorkloadEvent, settings: Any) -> None:
    """An observer's one hook. It runs on the plugin's own event loop, with a deadline of 30 s, and holds nothing up.

    To return is to take the event. Otherwise it comes again under the same `id`, before its workload's next event."""
