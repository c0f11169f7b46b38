"""Calls a workload's plugins in order, and returns a Gang with their verdict and the writes that they ask for.

A pass calls either `submit` or `end`. Pods may be made only if every plugin says to proceed, and while one plugin holds
a workload, the later ones hold nothing for it beyond the pods that it already has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rayop.api import kinds
from rayop.kube.frozen import freeze
from rayop.kube.kinds import deleting, dig
from rayop.plugin.answers import Decision, Verdict
from rayop.plugin.plugin import Plugin, PluginError
from rayop.plugin.workload import Ending, PodSet, Workload
from rayop.reconcile.plan import Call, Write, patch
from rayop.workload.admit import shares
from rayop.workload.admit.admitted import with_admitted_sizes
from rayop.workload.admit.dry_runs import plan_dry_runs, with_dry_run_sizes
from rayop.workload.admit.gang import Gang
from rayop.workload.admit.intents import PluginObjects
from rayop.workload.admit.plugin_chain import PluginChain
from rayop.workload.admit.plugin_edits import first_editors, with_edits_applied
from rayop.workload.admit.selection import why_bypassed

SHRINK_DELAY_SECONDS = 5
"""How long the resizing of an ending gang may wait. Its pods mostly go together, and then nothing is left to resize."""
UNAVAILABLE_RETRY_SECONDS = 3600
"""When to try again a plugin whose kind cannot be listed. The kind's return requeues the workload sooner."""


def submit(chain: PluginChain, keep_existing: bool = False) -> Gang:
    """Tell the plugins that the workload wants pods.

    With `keep_existing`, their objects are neither resized nor deleted: the spec that they would follow is invalid."""
    gang = Gang(chain, pending_editors=first_editors(chain))
    if why := chain.selection_error or why_bypassed(chain):
        gang = _stop(gang, "", Verdict.HOLD, why)
    _warn_of_missing_priority_class(chain)
    for name in chain.names:
        try:
            plugin = _usable_plugin(chain, name)
            if gang.proceeds:
                gang = with_edits_applied(gang)
                gang = _submit_to(gang, plugin, keep_existing)
            elif not any(chain.pod_indexes):
                gang = _end_with(gang, plugin, Ending(how="held"), retry=True)
            elif plugin.declaration.role == "admission":
                gang = _submit_existing_pods_to(gang, plugin)
        except PluginError as error:
            gang = hold(gang, error)
    if chain.sharing_plugins:
        gang = shares.with_undecided(gang, holds=chain.contender.has_pods)
    return _with_strays_released(gang, over=False)


def end(chain: PluginChain, ending: Ending, for_good: bool = False) -> Gang:
    """Tell the plugins that the attempt is over. The objects of a plugin that fails here are still released.

    With `for_good`, no pod can ever follow, so a plugin that has released its share is not told again."""
    ending = replace(ending, remaining=_remaining_pods(chain))
    gang = Gang(chain, ending=ending, pending_editors=first_editors(chain))
    if ending.cluster_stays and (why := why_bypassed(chain)):
        gang = _stop(gang, "", Verdict.HOLD, why)
    for name in chain.names:
        try:
            gang = _end_with(gang, chain.world.plugins[name], ending, retry=not ending.over, for_good=for_good)
        except PluginError as error:
            gang = hold(gang, error, retry=not ending.over)
    gang = shares.with_undecided(gang, holds=not ending.over, leaving=not ending.cluster_stays)
    return _with_strays_released(gang, ending.over)


def unasked(chain: PluginChain) -> Gang:
    """For a pass that has nothing to tell the plugins. No pod can be made with it."""
    return Gang(chain, Verdict.HOLD, asked=False)


def hold(gang: Gang, error: PluginError, retry: bool = True) -> Gang:
    """Report a plugin's failure, and return the gang held by it."""
    report_failure(gang.chain, error, retry)
    return _stop(gang._replace(failed_plugin=error.plugin), error.plugin, Verdict.HOLD, str(error))


def evict(gang: Gang, reason: str) -> Gang:
    """The gang, evicted by the core's own rules and not by a plugin."""
    return _stop(gang, "", Verdict.EVICT, reason)


def report_failure(chain: PluginChain, error: PluginError, retry: bool = True) -> None:
    chain.plan.warn(chain.owner, "BatchSchedulerFailed", str(error))
    if retry:
        chain.plan.wake(chain.world.now + error.retry_after)


def _usable_plugin(chain: PluginChain, name: str) -> Plugin:
    """Raises PluginError if the plugin did not load, or a kind that it owns cannot be listed.

    Only a cluster that lacks an optional kind excuses it. If it is there, the plugin must not act as if it were not."""
    plugins = chain.world.plugins
    plugin = plugins[name]
    for kind in plugin.declaration.owns:
        if kind in plugin.declaration.optional and chain.world.read.is_absent(kind):
            continue
        if cause := chain.world.read.unavailable(kind, chain.namespace):
            message = f"it cannot work: {cause}"
            if name not in plugins.active:
                message += ". Keep it in the config file (alsoEnabled) until its workloads are gone"
            raise PluginError(name, message, retry_after=UNAVAILABLE_RETRY_SECONDS)
    return plugin


def _submit_to(gang: Gang, plugin: Plugin, keep_existing: bool) -> Gang:
    objects = gang.chain.objects_of(plugin)
    if plugin.declaration.role == "placement":
        gang = with_admitted_sizes(gang, may_grow=True)
    elif plugin.declaration.role == "admission":
        gang = with_dry_run_sizes(gang)
    view = gang.chain.view(plugin, gang.workload)
    decision = plugin.ask("on_submission", Decision, workload=gang.workload, view=view)
    return _before_pods(gang, objects, decision or Decision(), keep_existing)


def _submit_existing_pods_to(gang: Gang, plugin: Plugin) -> Gang:
    """An admission plugin behind one that holds is shown no growth. It is still asked, since it may have to evict."""
    gang = with_dry_run_sizes(with_edits_applied(gang))
    shrunk = gang._replace(revised=_limited(gang, {}))
    return _submit_to(shrunk, plugin, keep_existing=True)._replace(revised=gang.revised)


def _end_with(gang: Gang, plugin: Plugin, ending: Ending, retry: bool, for_good: bool = False) -> Gang:
    chain = gang.chain
    objects = chain.objects_of(plugin)
    if ending.over and not objects.existing and "call_scheduler" not in plugin.hooks:
        return gang
    may_be_done = for_good and not objects.existing
    if may_be_done and plugin.name in chain.record.released:
        return gang._replace(released=(*gang.released, plugin.name))
    _warn_of_missing_priority_class(chain)
    default = Decision(intents=objects.default_intents(ending.over))
    try:
        if ending.cluster_stays:
            gang = with_edits_applied(gang)
        if plugin.declaration.role == "placement":
            gang = with_admitted_sizes(gang, may_grow=ending.cluster_stays)
        elif plugin.declaration.role == "admission" and ending.cluster_stays:
            gang = with_dry_run_sizes(gang)
        decision = plugin.ask("on_terminal", Decision, workload=gang.workload, ending=ending, view=chain.view(plugin))
        if not ending.cluster_stays:
            gang = _releasing(gang, objects, decision or default)
            if may_be_done and _asks_no_more(chain, plugin, decision or default):
                gang = gang._replace(released=(*gang.released, plugin.name))
        elif decision is None and gang.workload.members:  # the gang follows the cluster, as it did while the job ran
            gang = _submit_to(gang, plugin, keep_existing=not gang.proceeds)
        else:
            gang = _before_pods(gang, objects, decision or default)
    except PluginError as error:
        return hold(_releasing(gang, objects, default), error, retry)
    # The next attempt must get new objects, not those that are on their way out.
    if any(deleting(obj) for _, obj in objects.existing):
        return gang._replace(settled=False)
    return gang


def _before_pods(gang: Gang, objects: PluginObjects, decision: Decision, keep_existing: bool = False) -> Gang:
    """Take in a decision that pods depend on: its writes come before theirs, and its verdict and limits count."""
    name = objects.plugin.name
    plan_dry_runs(gang, objects.plugin, decision)
    # A bare verdict says nothing of the objects, and pods that exist still need them.
    if decision.verdict is not Verdict.PROCEED and not decision.intents and any(gang.chain.pod_indexes):
        keep_existing = True
    writes, blocker = objects.writes_for(decision.intents, keep_existing)
    writes += _label_writes(gang.chain, name, decision.labels)
    if writes:
        gang = gang._replace(stages=(*gang.stages, writes))
    gang = _note_decision(gang, objects, decision, writes)
    if decision.verdict is not Verdict.PROCEED:
        gang = _stop(gang, name, decision.verdict, blocker or _signed(gang.chain, name, decision.reason))
    elif blocker:
        gang = _stop(gang, name, Verdict.HOLD, blocker)
    elif any(write.verb == "delete" for write in writes):
        gang = _stop(gang, name, Verdict.HOLD, f"plugin {name} is replacing its objects")
    elif gang.proceeds and decision.reason:
        gang = gang._replace(reason=_signed(gang.chain, name, decision.reason))
    shown = gang.workload
    if decision.limits is not None:
        gang = gang._replace(revised=_limited(gang, decision.limits))
    if objects.plugin.declaration.shares_out:
        allowed = gang.workload if decision.verdict is Verdict.PROCEED else None
        makes_or_changes = any(write.verb != "delete" for write in writes)
        share = gang.chain.contender.after_decision(objects.plugin, shown, allowed, makes_or_changes)
        gang = gang._replace(shares={**gang.shares, name: share})
        if share.grows:
            gang = _stop(gang, name, Verdict.HOLD, f"the share that plugin {name} gave it is being recorded")
    return gang


def _label_writes(chain: PluginChain, plugin: str, labels: Mapping[str, str]) -> list[Write]:
    present = dig(chain.owner, "metadata.labels", {})
    missing = {key: value for key, value in labels.items() if key not in present}
    if not missing:
        return []
    kind = kinds.RAY_JOB if chain.owner["kind"] == kinds.RAY_JOB.name else kinds.RAY_CLUSTER
    return [patch(kind, chain.owner, {"metadata": {"labels": missing}}, chain.owner, plugin=plugin)]


def _releasing(gang: Gang, objects: PluginObjects, decision: Decision) -> Gang:
    """Take in a decision after which no pod is made: its writes stand alone, and its verdict and limits are ignored."""
    writes = objects.writes_for(decision.intents).writes
    delayed = (replace(each, max_delay=SHRINK_DELAY_SECONDS) if each.verb == "patch" else each for each in writes)
    gang = gang._replace(releases=(*gang.releases, *delayed))
    name = objects.plugin.name
    reply = gang.chain.world.replies.get(name)
    if reply and reply.error and reply.request == decision.request:
        gang = gang._replace(release_error=f"plugin {name} cannot release its share: {reply.error}")
        gang.chain.plan.warn(gang.chain.owner, "ReleaseFailed", gang.release_error)
    return _note_decision(gang, objects, decision, writes)


def _asks_no_more(chain: PluginChain, plugin: Plugin, decision: Decision) -> bool:
    return not (decision.intents or decision.recheck_after or _awaits_reply(chain, plugin, decision))


def _awaits_reply(chain: PluginChain, plugin: Plugin, decision: Decision) -> bool:
    """A reply to the same request does not count while a later one, which may undo it, is on its way."""
    if plugin.name in chain.world.calling:
        return decision.request is not None
    reply = chain.world.replies.get(plugin.name)
    return decision.request is not None and (reply is None or reply.request != decision.request or bool(reply.error))


def _note_decision(gang: Gang, objects: PluginObjects, decision: Decision, writes: Sequence[Write]) -> Gang:
    """Plan what any decision may hold besides intents and a verdict: a request, a time to recheck, and warnings."""
    chain, plan, plugin = gang.chain, gang.chain.plan, objects.plugin
    awaits_reply = False
    if decision.request is not None and "call_scheduler" in plugin.hooks:
        plan.call(plugin.name, Call(decision.request, decision.recheck_after))
        awaits_reply = _awaits_reply(chain, plugin, decision)
    if decision.recheck_after:
        plan.wake(chain.world.now + decision.recheck_after)
    for warning in decision.warnings:
        plan.warn(chain.owner, "BatchSchedulerWarning", f"{plugin.name}: {warning}")
    return gang._replace(
        settled=gang.settled and all(write.repair for write in writes) and not awaits_reply,
        keeps_objects=gang.keeps_objects or bool(objects.existing),
        queue=decision.queue or gang.queue,
        pending_editors=gang.pending_editors if plugin.declaration.resizes_pods else (*gang.pending_editors, plugin),
    )


def _signed(chain: PluginChain, plugin: str, reason: str) -> str:
    """Where several admission plugins could have given a reason, it starts with the name of the one that did."""
    admissions = [each.name for each in chain.loaded if each.declaration.role == "admission"]
    return f"{plugin}: {reason}" if len(admissions) > 1 and plugin in admissions else reason


def _stop(gang: Gang, plugin: str, verdict: Verdict, reason: str) -> Gang:
    """The first verdict that is not to proceed stands, but no plugin's hold can put off another's eviction."""
    overrides = verdict is Verdict.EVICT and gang.verdict is not Verdict.EVICT
    if not gang.proceeds and not overrides:
        return gang
    if verdict is Verdict.EVICT:
        gang.chain.plan.warn(gang.chain.owner, "Evicted", reason)
    return gang._replace(verdict=verdict, reason=reason, holder=plugin)


def _limited(gang: Gang, limits: Mapping[str, int]) -> Workload:
    """A limit stops pods from being made and deletes none, so it never sizes a pod set below the pods that it has."""
    living: Counter[str] = Counter()
    for pod_index in gang.chain.pod_indexes:
        for name, group in pod_index.groups.items():
            gated = len(group.gated) - len(group.gated.keys() & group.terminating.keys())
            living[name] += group.staying - len(group.dead) - gated
    pod_sets = (_limited_pod_set(each, limits.get(each.name, 0), living[each.name]) for each in gang.workload.pod_sets)
    return replace(gang.workload, pod_sets=tuple(pod_sets))


def _limited_pod_set(pod_set: PodSet, limit: int, living: int) -> PodSet:
    limit -= limit % pod_set.hosts  # whole replicas only
    limit = max(limit, living)
    if pod_set.count <= limit:
        return pod_set
    return replace(pod_set, count=limit, minimum=min(pod_set.minimum, limit))


def _remaining_pods(chain: PluginChain) -> Mapping[str, int]:
    """How many pods of each pod set still hold resources."""
    remaining: Counter[str] = Counter()
    for pod_index in chain.pod_indexes:
        for name, group in pod_index.groups.items():
            if group.holding:
                remaining[name] += group.holding
    read_only: Mapping[str, int] = freeze(dict(remaining))
    return read_only


def _with_strays_released(gang: Gang, over: bool) -> Gang:
    """Release what plugins outside the chain hold: the workload changed plugins, or another operator leaked it.

    What such a plugin made goes at once. What another operator made goes when the attempt is over."""
    chain = gang.chain
    writes: list[Write] = []
    for plugin in chain.world.plugins:
        if plugin.name not in chain.names and plugin.declaration.owns:
            objects = chain.objects_of(plugin)
            intents = objects.default_intents(over=True) if over else []
            writes += objects.writes_for(intents).writes
    return gang._replace(releases=(*gang.releases, *writes)) if writes else gang


def _warn_of_missing_priority_class(chain: PluginChain) -> None:
    if name := chain.missing_priority_class:
        chain.plan.warn(chain.owner, "PriorityClassNotFound", f"PriorityClass {name} does not exist, and is left off")
