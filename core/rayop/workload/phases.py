"""One pass over a workload, in five phases. Each takes what the earlier ones returned, and none reaches back.

A pass does one of three things. It stores the record, or it stores a change of state, or it acts in a state that is
stored. So a crash between any two writes is repaired by deciding again. Only a finished workload whose last pod has
gone does two: once its record is stored, the same pass releases its gang."""

from __future__ import annotations

from rayop.plugin.workload import Ending
from rayop.reconcile.plan import Write
from rayop.workload import transitions
from rayop.workload.admit import plugin_calls, shares
from rayop.workload.admit.gang import Gang
from rayop.workload.life import LIVE, Acted, Life, Observed, Stage, Step
from rayop.workload.lost_pods import track_lost_pods
from rayop.workload.observers.attempts import news_of
from rayop.workload.observers.dispatch import News, dispatch
from rayop.workload.summary import summarise
from rayop.workload.timelines import with_timeline
from rayop.workload.usage.bookkeeping import ledger_write, meter_of, with_ledger
from rayop.workload.usage.meter import Meter
from rayop.workload.waits import WaitReason


def run_pass(life: Life) -> None:
    observed = life.observe()
    gang = admit(life, observed)
    meter = meter_of(life, observed, gang)
    news = news_of(life, observed, gang, meter)
    step = next_state(life, observed, gang, news)
    metadata = news.goes_first or to_store(life, observed, step, meter)
    acted = Acted(gang) if metadata or step.transition else act(life, step)
    report(life, observed, step, metadata, acted, news)


def admit(life: Life, observed: Observed) -> Gang:
    """What do the plugins say?"""
    if observed.stage is Stage.RESETTING:
        return plugin_calls.submit(observed.chain)
    if observed.stage in LIVE:
        gang = plugin_calls.submit(observed.chain, keep_existing=not observed.can_be_sized)
        why = life.why_broken(gang)
        return plugin_calls.evict(gang, why) if why else gang
    if ending := _ending(observed):
        for_good = observed.stage is Stage.FINISHED and observed.remains.is_clear and ending.over
        return plugin_calls.end(observed.chain, with_timeline(ending, life, observed), for_good)
    return plugin_calls.unasked(observed.chain)


def _ending(observed: Observed) -> Ending | None:
    """What the plugins are told of a workload that wants no new attempt's pods. None if they are told nothing."""
    stage, remains = observed.stage, observed.remains
    if stage is Stage.IDLE and not transitions.wants_to_run(observed):
        return Ending(how="suspended" if observed.suspended else "invalid")
    if stage in (Stage.STOPPING, Stage.FINISHED):
        return Ending(how=remains.how, pods=remains.pods, cluster_stays=remains.cluster_stays)
    if stage is Stage.DELETING and not transitions.is_orphaning(observed):
        return Ending(how="deleted", pods=remains.pods)
    return None


def next_state(life: Life, observed: Observed, gang: Gang, news: News) -> Step:
    """Does the state change, and what does the workload hold from now on?"""
    interrupted = transitions.interruption(life, observed, gang)
    progress = life.progress(gang, interrupted is not None)
    transition = transitions.transition(observed, gang, progress, interrupted)
    if observed.stage is Stage.DELETING and news.awaited_until and not transitions.is_orphaning(observed):
        transition = None  # its pods and its share go meanwhile
    starts_next = transition is not None and transition.to in (Stage.IDLE, Stage.STARTING)
    record, standings = shares.conclude(gang, joins=starts_next and transitions.wants_to_run(observed))
    if record.released != gang.released and observed.stage not in (Stage.DELETING, Stage.RELEASED):
        record = record.replace(released=gang.released)
    return Step(gang, progress, transition, record, standings)


def to_store(life: Life, observed: Observed, step: Step, meter: Meter) -> Write | None:
    """What must be stored before anything else? Nothing waits for a ledger that the API server has refused."""
    chain = observed.chain
    if record_write := life.metadata_write(step):
        return with_ledger(record_write, chain, meter)
    write = ledger_write(chain, meter)
    if write and _why_refused(observed, write):
        chain.plan.send(write)
        return None
    return write


def act(life: Life, step: Step) -> Acted:
    """What must be written in this state? The plugins' objects come before the pods that depend on them."""
    plan = step.gang.chain.plan
    for writes in step.gang.stages:
        plan.stage(*writes)
    plan.send(*step.gang.releases)
    acted = life.act(step)
    return acted._replace(why=step.progress.why) if step.progress.why else acted


def report(life: Life, observed: Observed, step: Step, metadata: Write | None, acted: Acted, news: News) -> None:
    """What is stored, what does the user see, and what are the observers told?"""
    chain = observed.chain
    dispatch(chain.plan, news)
    track_lost_pods(chain.plan, chain.owner, chain.pod_indexes, chain.world.now)
    if metadata:
        refusal = _why_refused(observed, metadata)
        chain.plan.record(metadata)
        if is_over := _is_over(observed, step):
            chain.plan.stage(*step.gang.releases)
        chain.plan.conclude(summarise(step.gang, refusal), step.standings, steady=is_over and not step.standings)
        if refusal:
            life.report_refusal(step, refusal)
        return
    summary = summarise(acted.gang, acted.why)
    life.report(step, acted, summary)
    has_nothing = observed.remains.is_clear and not observed.remains.pods
    dormant = observed.stage in (Stage.IDLE, Stage.FINISHED) and has_nothing and not (step.transition or acted.why)
    finished = dormant and observed.stage is Stage.FINISHED
    chain.plan.conclude(summary, step.standings, _is_steady(observed, step, acted), dormant, finished)


def _is_over(observed: Observed, step: Step) -> bool:
    """It has finished, and its last pod has gone. Nothing that is still to be stored can change what it releases."""
    return observed.stage is Stage.FINISHED and step.gang.ending is not None and step.gang.ending.over


def _is_steady(observed: Observed, step: Step, acted: Acted) -> bool:
    is_awaited = step.transition or step.progress.winding_up or step.standings
    return observed.stage in (Stage.RUNNING, Stage.FINISHED) and not (is_awaited or acted.why)


def _why_refused(observed: Observed, metadata: Write) -> WaitReason | None:
    for failure in observed.chain.world.failures:
        if failure.write.slot == metadata.slot:
            return WaitReason(metadata.failure_reason, f"cannot update the {metadata.kind.name}: {failure.message}")
    return None
