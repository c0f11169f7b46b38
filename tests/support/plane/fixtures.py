"""The pytest fixtures `cluster`, `operator`, `ns` and `proxy`, set up by the arguments of the `plane` marker."""

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from .cluster import PLUGINS, Cluster, Unavailable
from .namespace import Namespace
from .operator import Operator
from .proxy import Proxy

_KEPT = 2  # a control plane takes half a gigabyte, and some CPU even when idle


@dataclass
class Wanted:
    """The marker's arguments. A test's marker adds to its module's."""

    real: Sequence[str] = ()
    crds: Sequence[str] = PLUGINS
    audit: bool = False
    private: bool = False
    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    operator: bool = True


@dataclass
class Shared:
    cluster: Cluster
    operator: Operator | None = None
    started_with: object = None


class Pool:
    """The clusters of one pytest process, by configuration. The one used longest ago makes room."""

    def __init__(self, folders: pytest.TempPathFactory) -> None:
        self._folders = folders
        self._shared: dict[object, Shared] = {}

    @contextlib.contextmanager
    def lend(self, wanted: Wanted) -> Iterator[Shared]:
        key = (frozenset(wanted.real), frozenset(wanted.crds), wanted.audit, wanted.private)
        shared = self._shared.pop(key, None)
        if shared is None:
            try:
                cluster = Cluster(self._folders.mktemp("plane"), real=wanted.real, crds=wanted.crds, audit=wanted.audit)
                self.shrink(_KEPT - 1)
                shared = Shared(cluster.__enter__())
            except Unavailable as why:
                pytest.skip(str(why))
        self._shared[key] = shared
        try:
            yield shared
        finally:
            if wanted.private:
                self._shared.pop(key).cluster.__exit__()

    def shrink(self, size: int) -> None:
        while len(self._shared) > size:
            self._shared.pop(next(iter(self._shared))).cluster.__exit__()


@pytest.fixture(scope="session")
def _pool(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Pool]:
    pool = Pool(tmp_path_factory)
    yield pool
    pool.shrink(0)


@pytest.fixture
def _wanted(request: pytest.FixtureRequest) -> Wanted:
    markers = list(request.node.iter_markers("plane"))
    assert markers, "a test that uses the rig needs the marker `plane`"
    return Wanted(**{name: value for marker in reversed(markers) for name, value in marker.kwargs.items()})


@pytest.fixture
def _shared(_pool: Pool, _wanted: Wanted) -> Iterator[Shared]:
    with _pool.lend(_wanted) as shared:
        settings = (list(_wanted.flags), dict(_wanted.env)) if _wanted.operator else None
        if settings != shared.started_with or (shared.operator and shared.operator.exit_code is not None):
            shared.cluster.stop_operators()
            shared.operator = shared.started_with = None
            if settings:
                shared.operator = shared.cluster.operator(*_wanted.flags, env=_wanted.env)
                shared.started_with = settings
        yield shared
        shared.cluster.stop_operators(keep=shared.operator)
        if shared.operator:
            shared.operator.thaw()
        errors, shared.cluster.loop.errors = shared.cluster.loop.errors, []
        if errors:
            raise BaseExceptionGroup("a stand-in failed", errors)


@pytest.fixture
def cluster(_shared: Shared) -> Cluster:
    return _shared.cluster


@pytest.fixture
def operator(_shared: Shared) -> Operator:
    """The operator that the marker asked for."""
    assert _shared.operator, "the marker says operator=False"
    return _shared.operator


@pytest.fixture
def ns(cluster: Cluster) -> Iterator[Namespace]:
    namespace = cluster.namespace()
    yield namespace
    namespace.close()


@pytest.fixture
def proxy(cluster: Cluster) -> Proxy:
    return cluster.proxy()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    """Show, under a failure, how the workloads stood and what the operators last said."""
    report = yield
    used = getattr(item, "funcargs", {})
    if report.failed and report.when == "call" and isinstance(cluster := used.get("cluster"), Cluster):
        if isinstance(ns := used.get("ns"), Namespace):
            lines = [
                f"{kind} {obj['metadata']['name']}: {obj.get('status')}"[:900]
                for kind in ("RayJob", "RayCluster")
                for obj in ns.all(kind)[:5]
            ]
            lines += [f"Pod {pod['metadata']['name']}: {pod['status']['phase']}" for pod in ns.all("Pod")[:20]]
            lines += [f"Event {e.get('reason')}: {e.get('message')}"[:300] for e in ns.events()[-10:]]
            report.sections.append((f"namespace {ns.name}", "\n".join(lines)))
        for running in cluster.operators:
            report.sections.append((f"{cluster.folder / running.name}.log", running.log()[-3000:]))
    return report
