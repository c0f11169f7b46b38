"""A real Kubernetes control plane as child processes, with all its state in one folder.

It starts no thread, so its owner may still unshare namespaces. Every process that it spawned ends when it does.
"""

import base64
import contextlib
import http.client
import ipaddress
import itertools
import json
import os
import secrets
import signal
import ssl
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rayop.errors import UserError
from rayop.local import certificates

USERS = ("admin", "operator", "scheduler", "kubelet", "controllers")
"""All are administrators. Each has its own token, so that the audit log tells who did what."""

CONTROLLERS = (
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "serviceaccount-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "endpoints-controller",
    "endpointslice-controller",
)
API_PORT = 6443
_FIRST_FREE_PORT = 29000
"""Above the ports of Ray's workers. Below node ports, and those that the kernel gives to a socket that names none."""
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


class PlaneError(UserError):
    """A program of the control plane did not start, or refused a request. `status` is the HTTP status, if any."""

    status: int | None = None


class Plane:
    """etcd and the API server while the `with` block lasts; the controller manager and the scheduler on request.

    It needs a network namespace of its own, in which it takes the ports that it likes. An `address` that is not
    loopback makes the API server listen on every interface. `audit` logs every request to `audit_log`, but those of
    the plane's own programs.
    """

    def __init__(
        self,
        folder: Path,
        bin: Path,
        *,
        address: str = "127.0.0.1",
        audit: bool = False,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self.folder, self.bin, self.address = folder.absolute(), bin, address
        self.url = f"https://127.0.0.1:{API_PORT}"
        self.certificates = self.folder / "certificates"
        self.ca = self.certificates / "ca.crt"
        self.serving_cert = self.certificates / "tls.crt"
        self.serving_key = self.certificates / "tls.key"
        self.audit_log = self.folder / "audit.log"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.token = self.tokens["admin"]
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        """The latest process spawned under each name."""
        self._spawned: list[subprocess.Popen[bytes]] = []
        self._free_ports = itertools.count(_FIRST_FREE_PORT)
        self._ended = False
        self._audit, self._flags = audit, list(apiserver_flags)

    def __enter__(self) -> Self:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        certificates.write(self.certificates, ["localhost", "127.0.0.1", "10.96.0.1", self.address, *_SERVICE_NAMES])
        self._tls = ssl.create_default_context(cafile=self.ca)
        for user, token in self.tokens.items():
            self.write_kubeconfig(user, token)
        try:
            self.etcd_url = self._start_etcd()
            self._flags = [*self._apiserver_flags(self.etcd_url), *self._flags]
            self.start_apiserver()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True
        for process in reversed(self._spawned):
            _kill(process)

    def take_port(self) -> int:
        """A port that stays free until a program listens on it. One that the kernel picked could be picked again."""
        return next(self._free_ports)

    def kubeconfig(self, user: str = "admin") -> Path:
        return self.folder / f"{user}.kubeconfig"

    def write_kubeconfig(self, user: str, token: str, *, server: str | None = None) -> Path:
        """Write a self-contained kubeconfig for any token, or for another way in, such as a relay."""
        cluster = {"server": server or self.url, "certificate-authority-data": self.ca_bundle}
        context = {"cluster": "rayop-local", "user": user, "namespace": "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rayop-local",
            "clusters": [{"name": "rayop-local", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "rayop-local", "context": context}],
        }
        return _write_private(self.kubeconfig(user), json.dumps(config, indent=1))

    @property
    def ca_bundle(self) -> str:
        return base64.b64encode(self.ca.read_bytes()).decode()

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def spawn(self, name: str, *argv: object, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        """Run a program until the plane ends, with its output in `log(name)` and `env` added to ours."""
        with self.log(name).open("ab") as log:
            process = subprocess.Popen(
                [str(word) for word in argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                start_new_session=True,  # Ctrl-C is for our owner, who may still need the API server to clean up
            )
        self._spawned = [*(p for p in self._spawned if p.poll() is None), process]
        self.processes[name] = process
        return process

    def wait(
        self, what: str, holds: Callable[[], object], *needs: str, seconds: float = 120, pause: float = 0.1
    ) -> None:
        """Wait until `holds()` is true and raises no refusal. Give up at once if a process named in `needs` ends."""
        deadline, last = time.monotonic() + seconds, ""
        while True:
            try:
                if holds():
                    return
            except (OSError, http.client.HTTPException, PlaneError) as error:
                last = f" The last answer: {error}"
            for name in needs:
                if (code := self.processes[name].poll()) is not None:
                    tail = "\n".join(self.log(name).read_text(errors="replace").splitlines()[-8:])
                    raise PlaneError(f"{name} ended with code {code}. The end of {self.log(name)}:\n{tail}")
            if time.monotonic() > deadline:
                raise PlaneError(f"waited {seconds:.0f} s for {what}; the logs are in {self.folder}.{last}")
            time.sleep(pause)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """One request as the administrator. A PATCH is a merge patch. Returns the reply, parsed if it is JSON."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        # Not urllib, which would send this through the user's HTTPS_PROXY.
        connection = http.client.HTTPSConnection("127.0.0.1", API_PORT, timeout=60, context=self._tls)
        with contextlib.closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        parsed = json.loads(text) if "json" in reply.getheader("Content-Type", "") else None
        if reply.status >= 300:
            error = PlaneError(f"{method} {path}: {reply.status} {parsed.get('message') if parsed else text}")
            error.status = reply.status
            raise error
        return text if parsed is None else parsed

    def watch(self, path: str) -> Iterator[dict[str, Any]]:
        """Yield each object of a collection, and again whenever it changes, until the plane ends."""
        while not self._ended:
            connection = http.client.HTTPSConnection("127.0.0.1", API_PORT, context=self._tls)
            with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                connection.request("GET", f"{path}?watch=1", headers={"Authorization": f"Bearer {self.token}"})
                for event in map(json.loads, connection.getresponse()):
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        yield event["object"]
            time.sleep(0.5)

    def kubectl(self, *args: object, stdin: str | None = None) -> str:
        argv = [self.bin / "kubectl", f"--kubeconfig={self.kubeconfig()}", f"--cache-dir={self.folder}/kubectl", *args]
        done = subprocess.run([str(word) for word in argv], input=stdin or "", text=True, capture_output=True)
        if done.returncode:
            raise PlaneError(done.stderr.strip())
        return done.stdout

    def apply_crds(self, crds: Iterable[Mapping[str, Any]]) -> None:
        """Create or update these CRDs, and wait until they are served."""
        paths = []
        for crd in crds:
            paths.append(f"{CRDS}/{crd['metadata']['name']}")
            try:
                self.request("POST", CRDS, crd)
            except PlaneError as error:
                if error.status != http.HTTPStatus.CONFLICT:
                    raise
                self.request("PATCH", paths[-1], crd)

        def established() -> bool:
            while paths:
                conditions = self.request("GET", paths[-1])["status"]["conditions"] or []
                if not any(c["type"] == "Established" and c["status"] == "True" for c in conditions):
                    return False
                paths.pop()
            return True

        self.wait("the CRDs to be established", established, "apiserver")

    def start_controllers(self, controllers: Sequence[str] = CONTROLLERS) -> None:
        """Call it once the CRDs are in: the garbage collector looks for new kinds only every 30 s.

        Returns when namespace `default` has its ServiceAccount, without which it takes no pod.
        """
        self.spawn(
            "controllers",
            self.bin / "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig('controllers')}",
            f"--controllers={','.join(controllers)}",
            f"--root-ca-file={self.ca}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self.wait("the controller manager", lambda: self.request("GET", account), "controllers")

    def start_scheduler(self, names: Sequence[str] = ("default-scheduler",)) -> None:
        """Start the stock kube-scheduler, answering to each of these `schedulerName`s."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig("scheduler")), "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 2,
            "profiles": [{"schedulerName": name} for name in dict.fromkeys(names)],
        }
        path = _write_private(self.folder / "scheduler.json", json.dumps(config))
        self.spawn("scheduler", self.bin / "kube-scheduler", f"--config={path}", "--secure-port=0")

    def start_apiserver(self) -> None:
        self.spawn("apiserver", self.bin / "kube-apiserver", *self._flags)
        self.wait("the API server", lambda: self.request("GET", "/readyz"), "etcd", "apiserver")

    def stop_apiserver(self) -> None:
        _kill(self.processes["apiserver"])

    def restart_apiserver(self, down: float = 0) -> None:
        self.stop_apiserver()
        time.sleep(down)
        self.start_apiserver()

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{self.take_port()}" for _ in range(2))
        self.spawn(
            "etcd",
            self.bin / "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        return clients

    def _apiserver_flags(self, etcd: str) -> list[str]:
        tokens = "".join(f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items())
        flags = [
            f"--etcd-servers={etcd}",
            f"--advertise-address={self.address}",
            f"--secure-port={API_PORT}",
            f"--tls-cert-file={self.serving_cert}",
            f"--tls-private-key-file={self.serving_key}",
            f"--token-auth-file={_write_private(self.folder / 'tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.certificates}/signing.key",
            f"--service-account-signing-key-file={self.certificates}/signing.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=TaintNodesByCondition",  # no controller here would lift the taint
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as on OpenShift, so RBAC must suffice
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged",
        ]
        if ipaddress.ip_address(self.address).is_loopback:
            flags += ["--bind-address=127.0.0.1", "--endpoint-reconciler-type=none"]  # Endpoints refuse loopback
        else:
            flags += ["--bind-address=0.0.0.0"]
        if self._audit:
            unlogged = ["system:apiserver", *(user for user in USERS if user != "operator")]
            policy = {
                "apiVersion": "audit.k8s.io/v1",
                "kind": "Policy",
                "omitStages": ["RequestReceived"],
                "rules": [{"level": "None", "users": unlogged}, {"level": "Metadata"}],
            }
            path = _write_private(self.folder / "audit-policy.json", json.dumps(policy))
            flags += [f"--audit-policy-file={path}", f"--audit-log-path={self.audit_log}", "--audit-log-maxsize=4000"]
        return flags


def _write_private(path: Path, text: str) -> Path:
    path.touch(mode=0o600)
    path.write_text(text)
    return path


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
