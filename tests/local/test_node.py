"""The node runs plain pods as a kubelet would. The expected values are from Kubernetes' documentation."""

import subprocess

import pytest

from local.driver import container, pod, service, until, up

pytestmark = pytest.mark.ray
DONE = ("Succeeded", "Failed")


@pytest.fixture(scope="module")
def cluster():
    with up("--capacity=nvidia.com/gpu=2", "--capacity=cpu=12") as running:
        yield running


def output(cluster, manifest, *others):
    cluster.apply(*others, manifest)
    name = manifest["metadata"]["name"]
    status = cluster.status("pod", name, phase=DONE)
    text = cluster.kubectl("logs", name, "-c", manifest["spec"]["containers"][0]["name"])
    assert status["phase"] == "Succeeded", (text, status)
    return text.splitlines()


def main_status(cluster, name):
    return cluster.get("pod", name)["status"].get("containerStatuses", [{}])[0]


def is_ready(cluster, name):
    conditions = cluster.get("pod", name)["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def test_kubectl_applies_gets_and_reads_the_logs_of_each_container(cluster):
    cluster.apply(pod("two", container("a", "seq 3"), container("b", "echo from b >&2")))
    cluster.status("pod", "two", phase=DONE)
    assert "Completed" in cluster.kubectl("get", "pod", "two")
    assert cluster.kubectl("logs", "two", "-c", "a") == "1\n2\n3\n"
    assert cluster.kubectl("logs", "two", "-c", "a", "--tail=1") == "3\n"
    assert cluster.kubectl("logs", "two", "-c", "b") == "from b\n"


def test_logs_are_followed_until_the_container_ends(cluster, tmp_path):
    script = "echo before; until [ -e /gate/open ]; do sleep 0.1; done; echo after"
    waiter = container("main", script, volumeMounts=[{"name": "gate", "mountPath": "/gate"}])
    cluster.apply(pod("follow", waiter, volumes=[{"name": "gate", "hostPath": {"path": str(tmp_path)}}]))
    cluster.status("pod", "follow", phase=["Running"])
    with subprocess.Popen([*cluster.command, "logs", "-f", "follow"], stdout=subprocess.PIPE, text=True) as logs:
        assert logs.stdout.readline() == "before\n"
        (tmp_path / "open").touch()
        assert logs.stdout.read() == "after\n"


def test_the_operator_runs_as_its_service_account_and_is_no_administrator(cluster):
    operator = f"--kubeconfig={cluster.folder}/operator.kubeconfig", f"--server={cluster.server}"
    assert "system:serviceaccount:rayop-system:rayop" in cluster.kubectl(*operator, "auth", "whoami")
    with pytest.raises(AssertionError, match="Forbidden"):
        cluster.kubectl(*operator, "create", "namespace", "theirs")


def test_the_node_claims_the_capacity_that_it_is_given(cluster):
    allocatable = cluster.get("node", "local")["status"]["allocatable"]
    assert (allocatable["cpu"], allocatable["nvidia.com/gpu"]) == ("12", "2")


def test_variables_come_from_fields_secrets_and_earlier_variables(cluster):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "env"}, "stringData": {"KEY": "hidden"}}
    env = [
        {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['a.io/team']"}}},
        {"name": "MEGS", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        {"name": "ONE", "valueFrom": {"secretKeyRef": {"name": "env", "key": "KEY"}}},
        {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "KEY", "optional": True}}},
        {"name": "MIX", "value": "$(NAME) $$(NAME) $(LATER) $$$(ALL_KEY)"},
        {"name": "LATER", "value": "late"},
    ]
    main = container(
        "main",
        'printenv TEAM MEGS ONE MIX RAY_AUTH_MODE; echo "${NONE-unset}" "$0"; pwd',
        args=["$(LATER)"],
        env=env,
        envFrom=[{"prefix": "ALL_", "secretRef": {"name": "env"}}],
        resources={"limits": {"memory": "1Gi"}},
        workingDir="/var/made/up",
    )
    assert output(cluster, pod("env", main, labels={"a.io/team": "red"}), secret) == [
        "red",
        "1024",
        "hidden",
        "env $(NAME) $(LATER) $hidden",
        "disabled",
        "unset late",
        "/var/made/up",
    ]


def test_volumes_mount_anywhere_and_leave_nothing_on_the_host(cluster, tmp_path):
    files = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": {"a": "A\n", "b": "B\n"}}
    volumes = [
        {"name": "files", "configMap": {"name": "files"}},
        {"name": "self", "downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}},
        {"name": "scratch", "emptyDir": {"medium": "Memory"}},
        {"name": "host", "hostPath": {"path": str(tmp_path)}},
    ]
    scratch = {"name": "scratch", "mountPath": "/scratch"}
    mounts = [
        scratch,
        {"name": "files", "mountPath": "/etc/rayop-test/files", "readOnly": True},
        {"name": "files", "mountPath": "/usr/only-b", "subPath": "b"},
        {"name": "host", "mountPath": "/host"},
        {"name": "self", "mountPath": "/host/self"},
    ]
    script = (
        "cat /etc/rayop-test/files/a /usr/only-b /scratch/note /host/self/name; ! touch /etc/rayop-test/files/c 2>&-"
    )
    first = container("first", "echo noted >/scratch/note", volumeMounts=[scratch])
    manifest = pod("volumes", container("main", script, volumeMounts=mounts), initContainers=[first], volumes=volumes)
    assert output(cluster, manifest, files) == ["A", "B", "noted", "volumes"]
    assert [*tmp_path.iterdir()] == []


def test_a_pod_waits_for_a_missing_secret_and_says_so(cluster):
    main = container("main", "printenv KEY", envFrom=[{"secretRef": {"name": "late"}}])
    cluster.apply(manifest := pod("late", main))
    message = until("a reason", lambda: main_status(cluster, "late").get("state", {}).get("waiting", {}).get("message"))
    assert '"late" not found' in message
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "late"}, "stringData": {"KEY": "here"}}
    assert output(cluster, manifest, secret) == ["here"]


def test_a_failure_is_reported_with_its_code_and_termination_message(cluster):
    missing = {"name": "missing", "image": "ignored", "command": ["no-such-program"]}
    cluster.apply(pod("fails", container("main", "printf why >/dev/termination-log; exit 7"), missing))
    status = cluster.status("pod", "fails", phase=DONE)
    main, missing = (entry["state"]["terminated"] for entry in status["containerStatuses"])
    assert (status["phase"], main["exitCode"], main["reason"], main["message"]) == ("Failed", 7, "Error", "why")
    assert missing["reason"] == "StartError"
    assert "no-such-program" in missing["message"]


def test_a_failed_init_container_fails_the_pod_before_the_others_start(cluster):
    cluster.apply(pod("no-init", container("main", "true"), initContainers=[container("first", "exit 1")]))
    status = cluster.status("pod", "no-init", phase=DONE)
    assert status["phase"] == "Failed"
    assert status["containerStatuses"][0]["state"] == {"waiting": {"reason": "PodInitializing"}}


def test_a_container_restarts_on_failure_and_keeps_its_last_state(cluster):
    script = "echo run >>/runs/log; wc -l </runs/log; [ $$(wc -l </runs/log) = 3 ] || exit 5"
    main = container("main", script, volumeMounts=[{"name": "runs", "mountPath": "/runs"}])
    manifest = pod("retries", main, restartPolicy="OnFailure", volumes=[{"name": "runs", "emptyDir": {}}])
    assert output(cluster, manifest) == ["3"]
    status = main_status(cluster, "retries")
    assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (2, 5)
    assert cluster.kubectl("logs", "retries", "--previous") == "2\n"


def test_a_native_sidecar_starts_first_and_is_stopped_after_the_others_end(cluster):
    sidecar = container(
        "server", "exec python -m http.server 8000", restartPolicy="Always", startupProbe={"tcpSocket": {"port": 8000}}
    )
    main = container("main", "python -c \"import socket; socket.create_connection(('localhost', 8000)); print('in')\"")
    assert output(cluster, pod("sidecar", main, initContainers=[sidecar])) == ["in"]
    (status,) = cluster.get("pod", "sidecar")["status"]["initContainerStatuses"]
    assert status["state"]["terminated"]["exitCode"] == 128 + 15


def test_exec_probes_decide_readiness_and_restarts(cluster, tmp_path):
    def probe(*test):
        return {"exec": {"command": ["test", *test]}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 30}

    main = container(
        "main",
        "sleep 600",
        readinessProbe=probe("-e", "/signs/ready"),
        livenessProbe=probe("!", "-e", "/signs/dead"),
        volumeMounts=[{"name": "signs", "mountPath": "/signs"}],
    )
    signs = {"name": "signs", "hostPath": {"path": str(tmp_path)}}
    cluster.apply(pod("probed", main, restartPolicy="Always", volumes=[signs]))
    cluster.status("pod", "probed", phase=["Running"])
    assert not is_ready(cluster, "probed")
    (tmp_path / "ready").touch()
    until("readiness", lambda: is_ready(cluster, "probed"))
    assert main_status(cluster, "probed")["restartCount"] == 0
    (tmp_path / "dead").touch()
    until("a restart", lambda: main_status(cluster, "probed")["restartCount"])
    cluster.kubectl("delete", "pod", "probed")


def test_deletion_runs_the_hook_then_asks_then_kills(cluster, tmp_path):
    main = container(
        "main",
        "trap 'echo term >>/out/log' TERM; touch /out/up; while :; do sleep 0.1; done",
        lifecycle={"preStop": {"exec": {"command": ["sh", "-c", "echo hook >>/out/log"]}}},
        volumeMounts=[{"name": "out", "mountPath": "/out"}],
    )
    cluster.apply(pod("stubborn", main, volumes=[{"name": "out", "hostPath": {"path": str(tmp_path)}}]))
    until("the trap", (tmp_path / "up").exists)
    cluster.kubectl("delete", "pod", "stubborn", "--grace-period=4", "--timeout=120s")
    assert (tmp_path / "log").read_text() == "hook\nterm\n"


def test_services_resolve_by_name_and_a_cluster_ip_maps_its_port(cluster):
    web = container(
        "web",
        "hostname >who; exec python -m http.server 8000",
        ports=[{"name": "http", "containerPort": 8000}],
        readinessProbe={"httpGet": {"path": "/who", "port": "http"}, "timeoutSeconds": 10},
    )
    selector = {"app": "web"}
    cluster.apply(
        pod("web", web, labels=selector),
        service("front", selector, 80, "http"),
        service("direct", selector, 8000, 8000, clusterIP="None"),
    )
    until("readiness", lambda: is_ready(cluster, "web"))
    program = """
import socket, urllib.request
for host in ("front", "front.default.svc.cluster.local", "direct.default:8000"):
    print(urllib.request.urlopen(f"http://{host}/who").read().decode().strip())
print(socket.gethostbyname("direct"))
"""
    client = {"name": "main", "image": "ignored", "command": ["python", "-c", program]}
    address = cluster.get("pod", "web")["status"]["podIP"]
    assert output(cluster, pod("client", client, restartPolicy="OnFailure")) == ["web", "web", "web", address]


def test_a_pod_reaches_the_api_server_as_its_service_account(cluster):
    program = """
import json, os, ssl, urllib.request
folder = "/var/run/secrets/kubernetes.io/serviceaccount"
url = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT_HTTPS}".format(**os.environ)
headers = {"Authorization": "Bearer " + open(folder + "/token").read(), "Content-Type": "application/json"}
request = urllib.request.Request(url + "/apis/authentication.k8s.io/v1/selfsubjectreviews", b"{}", headers)
reply = urllib.request.urlopen(request, context=ssl.create_default_context(cafile=folder + "/ca.crt"))
print(json.load(reply)["status"]["userInfo"]["username"])
"""
    client = {"name": "main", "image": "ignored", "command": ["python", "-c", program]}
    assert output(cluster, pod("whoami", client)) == ["system:serviceaccount:default:default"]


def test_a_pod_has_routes_only_to_pods_and_services(cluster):
    routes = [line.split() for line in output(cluster, pod("routes", container("main", "tail -n +2 /proc/net/route")))]
    # Little-endian hexadecimal: 10.96.0.0/16 and 10.244.0.0/16.
    assert sorted((route[1], route[7]) for route in routes) == [("0000600A", "0000FFFF"), ("0000F40A", "0000FFFF")]
