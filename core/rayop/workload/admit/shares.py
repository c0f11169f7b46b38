"""A workload's shares with the plugins that were not asked in a pass, and its record with the grants of all."""

from __future__ import annotations

from collections.abc import Mapping

from rayop.kube.kinds import deleting
from rayop.sharing.grants import NO_SHARE
from rayop.sharing.lines import Standing
from rayop.workload.admit.gang import Gang
from rayop.workload.record import Record


def with_undecided(gang: Gang, holds: bool, leaving: bool = False) -> Gang:
    """For the plugins that have not decided in this pass: the workload keeps its share if it `holds`, or has none."""
    chain = gang.chain
    undecided = {
        plugin.name: chain.contender.keep(plugin, chain.workload, leaving) if holds else NO_SHARE
        for plugin in chain.sharing_plugins
        if plugin.name not in gang.shares
    }
    return gang._replace(shares={**gang.shares, **undecided}) if undecided else gang


def conclude(gang: Gang, joins: bool = False) -> tuple[Record, Mapping[str, Standing]]:
    """The record with the grants as they should be, and the workload's place in each line.

    With `joins`, the next pass will ask for pods. The workload joins its lines now, so that none overtakes it."""
    chain, record = gang.chain, gang.chain.record
    if not chain.sharing_plugins and not record.grants:
        return record, {}
    holds = chain.contender.has_pods or (bool(record.grants) and not deleting(chain.owner))
    shares = with_undecided(gang, holds).shares
    standings = {}
    for plugin in chain.sharing_plugins:
        standing = shares[plugin.name].standing
        if standing is None and joins:
            standing = chain.contender.join(plugin, chain.workload)
        if standing:
            standings[plugin.name] = standing
    wanted = record.grants | {name: share.grant for name, share in shares.items()}
    grants = {name: grant for name, grant in wanted.items() if grant and name in chain.names}
    return record if grants == record.grants else record.replace(grants=grants), standings
