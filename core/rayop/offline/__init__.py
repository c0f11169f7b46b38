"""The operator with no cluster, for `rayop plan`, the harness and the simulation.

It is the operator's own pass, writer, cache and pollers. Only the network and the runtime are replaced."""

from rayop.offline.cluster import OfflineCluster
from rayop.offline.server import ApiServer, address, merge, over_the_wire
from rayop.offline.transport import Fault

__all__ = ["ApiServer", "Fault", "OfflineCluster", "address", "merge", "over_the_wire"]
