"""A kubeconfig means to rayop what it means to kubectl. Where kubectl is installed, it is asked as well."""

import asyncio
import base64
import http.server
import json
import os
import pty
import re
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from rayop.kube.connection import credentials
from rayop.kube.connection.client import Client
from rayop.kube.connection.credentials import Credentials
from rayop.kube.connection.proxies import proxy_for
from rayop.kube.errors import ApiError, NoCluster
from rayop.local import binaries

V1 = "client.authentication.k8s.io/v1"
KUBECTL = shutil.which("kubectl") or shutil.which("kubectl", path=binaries.folder())
PROXY = "http://proxy.invalid:3128"


class Recorder(http.server.BaseHTTPRequestHandler):
    """An API server that notes who asks. As a proxy, it leads every tunnel to `tunnel_port` on this machine."""

    def do_GET(self):
        who = [(name.lower(), text) for name, text in self.headers.items() if name.startswith(("Auth", "Imp"))]
        if isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert():
            who.append(("certificate", "yes"))
        self.server.seen.append((self.path.partition("/version")[0], sorted(who)))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200 if self.server.tunnel_port else 403)
        self.end_headers()
        if self.server.tunnel_port:
            with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as upstream:
                threading.Thread(target=relay, args=(self.connection, upstream), daemon=True).start()
                relay(upstream, self.connection)

    def log_message(self, *_):
        pass


def relay(source, target):
    try:
        while data := source.recv(65536):
            target.sendall(data)
    except OSError:
        pass  # the other direction has closed both


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """One self-signed certificate, for the server and for clients."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    folder = tmp_path_factory.mktemp("tls")
    names = "subjectAltName=IP:127.0.0.1,DNS:api.invalid"
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=me"
    )
    subprocess.run([*make.split(), "-addext", names], cwd=folder, check=True, capture_output=True)
    return SimpleNamespace(cert=folder / "cert", key=folder / "key")


def serve(tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.url = [], f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def api(pem):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem.cert)
    tls.load_cert_chain(pem.cert, pem.key)
    tls.verify_mode = ssl.CERT_OPTIONAL
    yield from serve(tls)


@pytest.fixture
def plain():
    yield from serve()


@pytest.fixture
def write(tmp_path, monkeypatch, api, pem):
    """Writes a file with one context, named as the file is, and adds the file to KUBECONFIG."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(credentials, "MIN_LOAD_INTERVAL_SECONDS", 0)
    for file in (pem.cert, pem.key):
        shutil.copy(file, tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "token").write_text("from-file\n")
    files = {tmp_path / "empty": None, tmp_path / "absent": None}

    def write(user, name="a", file=None, current=None, **cluster):
        cluster = {"server": f"{api.url}/{name}", "certificate-authority": "cert"} | cluster
        config = {
            "current-context": name if current is None else current,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        (path := tmp_path / (file or name)).write_text(json.dumps(config))
        files[path] = None
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    return write


@pytest.fixture(params=["rayop", "kubectl"])
def ask(request, api, plain):
    """Sends one request, and raises NoCluster if it cannot."""
    if request.param == "rayop":
        return lambda: requests(Credentials())
    if not KUBECTL:
        pytest.skip("kubectl is not installed")

    def ask_kubectl():
        done = subprocess.run([KUBECTL, "version"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if "Server Version" not in done.stdout:
            raise NoCluster(done.stderr)
        del api.seen[1:], plain.seen[1:]  # it asks twice

    return ask_kubectl


def requests(found, *steps):
    """One request, and another after each step, for which the credentials are due to be read again."""

    async def run():
        async with Client(found) as client:
            await client.call("GET", "/version")
            for step in steps:
                step()
                await found.refresh()
                await client.call("GET", "/version")

    asyncio.run(run())


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def plugin(folder, script, **fields):
    (file := folder / "login").write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    return {"exec": {"apiVersion": V1, "command": "./login", "interactiveMode": "Never", "env": None, **fields}}


def printing(api_version=V1, **status):
    return f"cat <<END\n{json.dumps({'apiVersion': api_version, 'kind': 'ExecCredential', 'status': status})}\nEND"


def test_the_first_file_to_say_a_thing_wins_and_empty_or_absent_ones_say_nothing(write, api, ask):
    write({"token": "1"}, "a", current="")
    write({"token": "2"}, "b")
    write({"token": "3"}, "b", file="later", current="a")
    ask()
    assert api.seen == [("/b", bearer("2"))]


AS = {"token": "t", "as": "ann", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": {"a.io/b": ["1"]}}
AS_HEADERS = [("extra-a.io%2fb", "1"), ("group", "x"), ("group", "y"), ("uid", "7"), ("user", "ann")]
CLAIMS = base64.urlsafe_b64encode(b'{"exp": 4000000000}').decode().rstrip("=")
OIDC = {"id-token": f"e30.{CLAIMS}.x", "idp-issuer-url": "https://127.0.0.1:1", "client-id": "c"}


@pytest.mark.parametrize(
    ("user", "who"),
    [
        ({"tokenFile": "token"}, bearer("from-file")),
        ({"token": "t", "tokenFile": "token"}, bearer("from-file")),
        ({"username": "a", "password": "b"}, [("authorization", "Basic YTpi")]),
        ({"client-certificate": "cert", "client-key": "key"}, [("certificate", "yes")]),
        (AS, bearer("t") + [(f"impersonate-{name}", text) for name, text in AS_HEADERS]),
        ({"token": "t", "exec": {"apiVersion": V1, "command": "false", "interactiveMode": "Never"}}, bearer("t")),
        ({"auth-provider": {"name": "oidc", "config": OIDC}}, bearer(OIDC["id-token"])),
    ],
)
def test_each_way_to_log_in_with_paths_from_the_files_folder(write, api, ask, user, who):
    write(user)
    ask()
    assert api.seen == [("/a", who)]


def test_no_credential_goes_over_plain_http(write, plain, ask):
    write({"token": "t", "as": "ann"}, server=plain.url)
    ask()
    assert plain.seen == [("", [("impersonate-user", "ann")])]


def test_a_plugin_beside_the_file_gets_its_arguments_variables_and_cluster(write, api, ask, tmp_path):
    script = f'printf %s "$KUBERNETES_EXEC_INFO" > {tmp_path}/info\n' + printing(token="$1-$WHO")
    write(plugin(tmp_path, script, args=["x"], env=[{"name": "WHO", "value": "y"}], provideClusterInfo=True))
    ask()
    assert api.seen == [("/a", bearer("x-y"))]
    spec = json.loads((tmp_path / "info").read_text())["spec"]
    assert (spec["cluster"]["server"], spec["interactive"]) == (f"{api.url}/a", False)


def test_a_plugin_may_give_a_certificate(write, api, ask, tmp_path, pem):
    write(plugin(tmp_path, printing(clientCertificateData=pem.cert.read_text(), clientKeyData=pem.key.read_text())))
    ask()
    assert api.seen == [("/a", [("certificate", "yes")])]


@pytest.mark.parametrize(
    ("script", "fields", "words"),
    [
        ("exit 3", {}, "exit code 3|returned 3"),
        ("echo hello", {}, "decod"),
        (printing(), {}, "token"),
        (printing(token=""), {}, "token|no credentials"),
        (printing(V1 + "beta1", token="t"), {}, "v1beta1"),
        ("", {"command": "no-such-plugin", "installHint": "Ask Ann."}, "Ask Ann"),
    ],
)
def test_a_failed_plugin_sends_no_request(write, api, ask, tmp_path, caplog, script, fields, words):
    write(plugin(tmp_path, script, **fields))
    with pytest.raises(NoCluster) as raised:
        ask()
    assert re.search(words, caplog.text + str(raised.value))
    assert not api.seen


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider 'gcp'"),
        ({"auth-provider": {"name": "oidc", "config": {"refresh-token": "secret"}}}, {}, "auth-provider 'oidc'"),
        ({"token": "t"}, {"proxy-url": "socks5://127.0.0.1:1"}, "proxy-url names a socks5"),
        ({"token": "t"}, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        ({"token": "t"}, {"current": "b"}, "no context 'b'"),
        ({"token": "t"}, {"current": ""}, "no current-context"),
        ({"token": "secret\nX: y"}, {}, "control character"),
        ({"token": "t", "as": "ann", "as-groups": "xy"}, {}, "must be a list"),
        ({"token": "t"}, {"server": "127.0.0.1"}, "must start with https"),
        ("secret", {}, "is not a mapping"),
        ({"token": "t", "as-groups": ["x"]}, {}, "need `as`"),
        ({"tokenFile": "absent"}, {}, "absent"),
        ({"tokenFile": "empty"}, {}, "are empty"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(write, api, user, cluster, words):
    write(user, **cluster)
    with pytest.raises(NoCluster, match=words) as raised:
        requests(Credentials())
    assert "secret" not in str(raised.value) and not api.seen


def test_a_running_client_keeps_its_context_and_takes_only_that_users_new_token(write, api, tmp_path):
    write({"token": "1"}, "a")
    write({"token": "other"}, "b")
    requests(
        Credentials(),
        lambda: write({"token": "2"}, "a", current="b"),
        lambda: (tmp_path / "a").write_text("users: [{"),
        lambda: write({"token": "for-elsewhere"}, "a", server=f"{api.url}/elsewhere"),
    )
    assert api.seen == [("/a", bearer(token)) for token in "1222"]


def test_a_plugins_token_is_kept_until_it_is_refused(write, api, tmp_path):
    write(plugin(tmp_path, printing(token=f"$(cat {tmp_path}/token)")))
    found = Credentials()
    requests(found, lambda: (tmp_path / "token").write_text("new"), found.invalidate)
    assert [who for _, who in api.seen] == [bearer("from-file"), bearer("from-file"), bearer("new")]


def test_a_token_that_still_holds_outlives_a_failure_of_its_plugin(write, api, tmp_path, monkeypatch):
    write(plugin(tmp_path, printing(token="t", expirationTimestamp="2100-01-01T00:00:00Z")))

    def break_plugin_and_wait():
        plugin(tmp_path, f"touch {tmp_path}/ran; exit 1")
        monkeypatch.setattr(credentials, "time", SimpleNamespace(time=time.time, monotonic=lambda: 1e12))

    requests(Credentials(), break_plugin_and_wait)
    assert (tmp_path / "ran").exists() and api.seen == [("/a", bearer("t"))] * 2


def test_the_environments_proxy_carries_the_request(write, api, plain, ask, monkeypatch):
    write({"token": "t"}, server="https://api.invalid:6443")
    plain.tunnel_port = api.server_port
    monkeypatch.setenv("HTTPS_PROXY", f"http://a:b@127.0.0.1:{plain.server_port}")
    assert proxy_for("https://api.invalid:6443", "", os.environ)
    ask()
    assert (plain.seen, api.seen) == ([("api.invalid:6443", "Basic YTpi")], [("", bearer("t"))])


def test_a_proxys_refusal_does_not_show_its_password(write, plain):
    write({"token": "t"}, **{"proxy-url": f"http://a:secret@127.0.0.1:{plain.server_port}"})
    plain.tunnel_port = None
    with pytest.raises(ApiError, match="403") as raised:
        requests(Credentials())
    assert "secret" not in raised.value.message


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "a, 10.96.0.0/12", True),
        ("10.96.0.1", "10.0.0.0/24,0.1", False),
        ("10.96.0.1", "10.96.0.1:443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("api.corp.invalid", "CORP.invalid", True),
        ("corp.invalid", ".corp.invalid", False),
        ("api.corp.invalid", "*.corp.invalid", True),
        ("acorp.invalid", "corp.invalid,", False),
        ("api.invalid", "*", True),
        ("localhost:6443", "", True),
        ("127.0.0.2", "", True),
    ],
)
def test_no_proxy_is_read_as_go_documents_it(host, no_proxy, direct):
    assert (proxy_for(f"https://{host}", "", {"https_proxy": PROXY, "NO_PROXY": no_proxy}) is None) == direct


def test_a_pod_with_no_context_uses_its_service_account_and_follows_its_token(write, api, tmp_path, monkeypatch):
    shutil.copy(tmp_path / "cert", tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("ops")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT_DIR", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "empty"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.server_port))
    requests(found := Credentials(), lambda: (tmp_path / "token").write_text("new"))
    assert (found.namespace, api.seen) == ("ops", [("", bearer("from-file")), ("", bearer("new"))])


def test_a_pod_does_not_import_the_kubernetes_package(write, api, tmp_path):
    shutil.copy(tmp_path / "cert", tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("ops")
    program = f"""
import asyncio, pathlib, sys, rayop.cli.run, rayop.operator.main
from rayop.kube.connection import credentials
credentials.SERVICE_ACCOUNT_DIR = pathlib.Path({str(tmp_path)!r})
asyncio.run(credentials.Credentials().refresh())
sys.exit("kubernetes" in sys.modules)
"""
    env = os.environ | {"KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)


def test_the_ca_may_be_an_intermediate_one_but_not_just_any(write, ask, api, tmp_path):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -addext subjectAltName=IP:127.0.0.1"
    )
    for name, issuer in (("root", None), ("middle", "root"), ("other", "root"), ("leaf", "middle")):
        signed = f"-CA {issuer} -CAkey {issuer}.key" if issuer else ""
        command = f"{make} -keyout {name}.key -out {name} -subj /CN={name} {signed}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    api.socket.context.load_cert_chain(tmp_path / "leaf", tmp_path / "leaf.key")
    write({"token": "t"}, **{"certificate-authority": "other"})
    with pytest.raises((NoCluster, ApiError), match="certificate"):
        ask()
    write({"token": "t"}, **{"certificate-authority": "middle"})
    ask()
    assert api.seen == [("/a", bearer("t"))]


def test_a_file_may_be_utf_16_and_a_users_paths_start_at_its_own_file(write, api, ask, tmp_path, monkeypatch):
    write({"token": "hidden"})
    (folder := tmp_path / "mine").mkdir()
    for name in ("cert", "key"):
        shutil.copy(tmp_path / name, folder / f"my-{name}")
    users = "users: [{name: a, user: {client-certificate: my-cert, client-key: my-key}}]"
    (folder / "users").write_text(users, encoding="utf-16")
    monkeypatch.setenv("KUBECONFIG", f"{folder / 'users'}{os.pathsep}{tmp_path / 'a'}")
    ask()
    assert api.seen == [("/a", [("certificate", "yes")])]


def test_a_login_talks_to_the_terminal_though_output_is_piped_and_outlasts_a_request(write, api, tmp_path, monkeypatch):
    write(plugin(tmp_path, f"echo Code? >&2; read code; {printing(token='$code')}", interactiveMode="IfAvailable"))
    user, terminal = pty.openpty()

    async def log_in(found):
        gives_up = asyncio.create_task(found.refresh())
        assert b"Code?" in await asyncio.to_thread(os.read, user, 100)
        gives_up.cancel()
        os.write(user, b"1234\n")
        await found.refresh()

    with open(terminal, "w") as tty, open(user, "rb"), monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", tty)
        patch.setattr(sys, "stderr", tty)
        asyncio.run(log_in(found := Credentials()))
    assert found.headers == [("Authorization", "Bearer 1234")]
