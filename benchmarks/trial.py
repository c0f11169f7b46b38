"""One operator on a fresh control plane, with its Volcano plugin on and pods that start at once."""

import contextlib
import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson
from tests.support import Cluster, Namespace, Operator, Proxy, until
from tests.support.plane.operator import cpu_seconds_of
from tests.support.plane.proxy import WRITES

from rayop.local.plane import Plane

from .pod import AS_IN_A_POD


@dataclass(frozen=True)
class Spent:
    cpu_seconds: float
    writes: int
    reads: int
    """Gets and lists. Watches are left out."""
    ray_requests: int


@dataclass
class Trial:
    cluster: Cluster
    ns: Namespace
    operator: Operator
    proxy: Proxy | None

    def meter(self) -> Callable[[], Spent]:
        """Returns a function that says what the operator has spent since this call."""
        log = self.cluster.folder / "audit.log"
        offset, cpu, asked = log.stat().st_size, self.operator.cpu_seconds(), self.cluster.dashboard.requests

        def spent() -> Spent:
            seconds, requests = self.operator.cpu_seconds() - cpu, self.cluster.dashboard.requests - asked
            with log.open("rb") as lines:
                lines.seek(offset)
                verbs = Counter(orjson.loads(line)["verb"] for line in lines if line.endswith(b"\n"))
            return Spent(seconds, sum(verbs[verb] for verb in WRITES), verbs["get"] + verbs["list"], requests)

        return spent

    def api_server_cpu_seconds(self) -> float:
        return cpu_seconds_of(self.cluster.sandbox.call(_api_server_pid))

    def wait(self, what: str, holds: Callable[[], object], seconds: float = 3600, every: float = 0.1) -> None:
        def holds_or_breaks() -> object:
            if self.cluster.loop.errors:
                raise self.cluster.loop.errors[0]
            if not self.operator.megabytes():  # one that has ended holds no memory
                raise RuntimeError(f"the operator ended with code {self.operator.exit_code}")
            return holds()

        until(what, holds_or_breaks, seconds, every=every)


def _api_server_pid(plane: Plane) -> int:
    return plane.processes["apiserver"].pid


@contextlib.contextmanager
def trial(command: str, *flags: str, proxied: bool = False, env: Mapping[str, str] | None = None) -> Iterator[Trial]:
    """Every operator runs as an administrator, so the API server throttles none. Logs are kept only on an error."""
    folder = Path(tempfile.mkdtemp(prefix="rayop-bench-"))
    try:
        with Cluster(folder, crds=["volcano"], audit=not proxied, lean=True) as cluster:
            cluster.mirror("RayCluster")
            proxy = cluster.proxy() if proxied else None
            in_a_pod = f"{shlex.join(AS_IN_A_POD)} {command}"
            operator = cluster.operator("--batch-scheduler=volcano", *flags, command=in_a_pod, proxy=proxy, env=env)
            warm_up = cluster.namespace("warm-up")
            warm_up.job(mode="HTTPMode")
            warm_up.reaches("Complete")
            warm_up.delete("RayJob", "j")
            until("the warm-up is gone", lambda: not warm_up.all("RayJob") and not warm_up.all("Pod"))
            yield Trial(cluster, cluster.namespace("bench"), operator, proxy)
    except Exception as error:
        error.add_note(f"The logs are in {folder}")
        raise
    shutil.rmtree(folder)
