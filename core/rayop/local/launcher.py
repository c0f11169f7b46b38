"""Starts the local cluster in namespaces of its own, and is the handle on it from the host."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from rayop.errors import UserError
from rayop.local import binaries, sandbox
from rayop.local.terminal import plain


@dataclass(frozen=True)
class Launch:
    """What the cluster is to run. It crosses into the namespaces as JSON."""

    operator: list[str]
    """The operator's command line, less its addresses."""
    crds: list[dict[str, Any]]
    rights: list[dict[str, Any]]
    """Manifests with the operator's ServiceAccount, all that it may do, and a copy of its config."""
    setups: list[tuple[str, str | None]]
    """Each active plugin's local.yaml, and the variant of it."""
    stand_ins: list[str]
    """The names, beside its own, to which the stock scheduler answers."""
    capacity: dict[str, str]
    domain: str
    keep_pod_files: bool


@dataclass(frozen=True)
class Cluster:
    folder: Path
    url: str
    ca: Path
    token: str
    kubeconfig: Path
    metrics_url: str
    report: IO[str]
    """It has more to say, or ends, only when the cluster has broken down."""

    @property
    def kubectl(self) -> Path:
        return binaries.folder() / "kubectl"

    def apply(self, objects: Sequence[dict[str, Any]]) -> list[str]:
        """Returns kubectl's line for each object."""
        argv = [
            str(self.kubectl),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder}/kubectl",
            "apply",
            "-f",
            "-",
        ]
        text = "\n".join(map(json.dumps, objects))
        done = subprocess.run(argv, input=text, text=True, capture_output=True, env=_environment())
        if done.returncode:
            raise UserError(f"the cluster refused the manifests:\n{plain(done.stderr.strip())}")
        return done.stdout.splitlines()

    def wait_for_breakdown(self) -> UserError:
        return _failure(self.report.readline(), self.folder)


@contextlib.contextmanager
def running(launch: Launch, logs: Path | None = None) -> Iterator[Cluster]:
    """The cluster, ready for manifests. At the end its programs' logs are copied to `logs`, and the rest goes."""
    if logs:
        try:
            logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot make the folder for logs, {str(logs)!r}: {error.strerror}") from None
    binaries.ensure()
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="rayop-local-")).resolve()
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / "launch.json").write_text(json.dumps(asdict(launch)))
        reading, writing = os.pipe()
        report = stack.enter_context(open(reading))
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_server(("127.0.0.1", 0)) as metrics_listener,
            open(writing),
            open(folder / "node.log", "w") as log,
        ):
            metrics_url = f"http://127.0.0.1:{metrics_listener.getsockname()[1]}/metrics"
            descriptors = (listener.fileno(), metrics_listener.fileno(), writing)
            inside = [
                sys.executable,
                "-P",
                "-m",
                "rayop.local.inside",
                str(folder),
                *map(str, descriptors),
            ]
            # In a session of its own, the keeper outlives a signal to our process group, and can still clean up.
            keeper = subprocess.Popen(
                sandbox.command("keeper", "keep", str(folder), ",".join(map(str, descriptors)), *inside),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                env=_environment(),
                start_new_session=True,
            )
            stack.callback(keeper.communicate)  # closes its input and waits
        if logs:
            stack.callback(_copy_logs, folder, logs)
        line = report.readline()
        if not (ready := json.loads(line or "{}").get("ready")):
            raise _failure(line, folder)
        kubeconfig = Path(ready["kubeconfig"])
        yield Cluster(folder, ready["url"], Path(ready["ca"]), ready["token"], kubeconfig, metrics_url, report)


def _environment() -> dict[str, str]:
    """Ours, less what would lead a client to a proxy or to another cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") or name.startswith("RAYOP_")
        if not name.startswith("KUBERNETES_SERVICE_")
    }


def _failure(line: str, folder: Path) -> UserError:
    if line:
        return UserError(f"the local cluster failed: {plain(json.loads(line)['error'])}")
    log = folder / "node.log"
    tail = log.read_text(errors="replace").splitlines()[-25:] if log.exists() else []
    return UserError(plain("\n".join(["the local cluster stopped unexpectedly.", *tail])))


def _copy_logs(folder: Path, target: Path) -> None:
    for log in folder.glob("*.log"):
        shutil.copy(log, target)
    for log in folder.glob("pods/*/containers/*/*/output.log"):
        _, pod, _, container, run, _ = log.relative_to(folder).parts
        with contextlib.suppress(FileNotFoundError):  # its pod has just been removed
            shutil.copy(log, target / f"{pod}_{container}_{run}.log")
