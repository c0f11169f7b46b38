"""What hands a job to Ray: the submitter's script, its pod or sidecar, and the body of an HTTP submission.

The entrypoint goes into the script as written, as manifests rely on that. Everything else goes in as plain text."""

from __future__ import annotations

import shlex

import orjson

from rayop.api import names
from rayop.cache.pod import Auth
from rayop.config.settings import Config
from rayop.controllers.cluster.render.blueprint import shell
from rayop.controllers.cluster.render.containers import append, authenticate, literal, value
from rayop.controllers.cluster.render.pods import named_port, port_number
from rayop.controllers.cluster.spec import RayClusterSpec
from rayop.controllers.job.spec import RayJobSpec
from rayop.controllers.job.validation import entrypoint_resources, runtime_env
from rayop.kube.kinds import Obj, dig

DEFAULT_RESOURCES = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
INHERITED_BY_POD = ("securityContext", "imagePullSecrets")
INHERITED_BY_CONTAINER = ("securityContext", "imagePullPolicy")
"""The default submitter runs the head's image, so it needs what lets the head be pulled and pass Pod Security."""
ATTEMPT_VARIABLE = "RAYOP_ATTEMPT"
RAY_STATUS_PREFIX = "ray-job-status="
"""The submitter's termination message is this, followed by the job's last status in Ray."""
SUBMIT_FLAGS = {
    "runtime_env": "--runtime-env-json",
    "metadata": "--metadata-json",
    "entrypoint_num_cpus": "--entrypoint-num-cpus",
    "entrypoint_num_gpus": "--entrypoint-num-gpus",
    "entrypoint_resources": "--entrypoint-resources",
}
"""The flag of `ray job submit` for each field of an HTTP submission."""

# The script runs this in Python, since not every image has curl or wget. It has two steps:
# - `ready` waits for Ray. It exits with 0 if the job is still to be submitted, and with 3 if Ray already has it.
# - `verdict` writes the job's status to the termination message, where it outlives the head.
QUERY_RAY_PROGRAM = f"""\
import json, os, sys, time, urllib.error, urllib.parse, urllib.request
step, address, job, session, nodes = sys.argv[1:]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
def get(path):
    token, file = os.environ.get("RAY_AUTH_TOKEN"), "/var/run/secrets/ray.io/serviceaccount/token"
    if not token and os.path.exists(file):
        token = open(file).read().strip()
    on = token and os.environ.get("RAY_AUTH_MODE") == "token"
    headers = {{"x-ray-authorization": "Bearer " + token}} if on else {{}}
    return direct.open(urllib.request.Request(address + path, headers=headers), timeout=10).read()
def status():
    return json.loads(get("/api/jobs/" + urllib.parse.quote(job, safe="")))["status"]
def joined():
    return sum(node["raylet"]["state"] == "ALIVE" for node in json.loads(get("/nodes?view=summary"))["data"]["summary"])
def wait(what, holds):
    for tries in range(sys.maxsize):
        try:
            if holds():
                return
        except Exception as error:
            if getattr(error, "code", 0) in (401, 403):
                return
        if tries % 30 == 2:
            print("Waiting for " + what + ".", file=sys.stderr)
        time.sleep(1)
if step == "verdict":
    with open("/dev/termination-log", "w") as log:
        log.write("{RAY_STATUS_PREFIX}" + status())
    sys.exit()
wait("Ray at " + address, lambda: b"success" in get("/api/gcs_healthz"))
if int(nodes) > 1:
    wait(nodes + " Ray nodes", lambda: joined() >= int(nodes))
if session and json.loads(get("/api/version")).get("session_name") != session:
    sys.exit("The head that this job was sent to is gone. The job is not submitted again.")
try:
    status()
    sys.exit(3)
except urllib.error.URLError:
    pass
"""


def submission(spec: RayJobSpec, job_id: str, attempt: int) -> Obj:
    """The body of `POST /api/jobs/`."""
    options = {
        "runtime_env": _with_attempt(runtime_env(spec.runtime_env_yaml), attempt),
        "metadata": spec.metadata,
        "entrypoint_num_cpus": spec.entrypoint_num_cpus,
        "entrypoint_num_gpus": spec.entrypoint_num_gpus,
        "entrypoint_resources": entrypoint_resources(spec.entrypoint_resources),
    }
    given = {field: option for field, option in options.items() if option}
    return {"entrypoint": spec.entrypoint, "submission_id": job_id, **given}


def _with_attempt(env: Obj, attempt: int) -> Obj:
    """The runtime env reaches the driver, its tasks and its actors, even on a cluster that other jobs share."""
    variables = env.get("env_vars") or {}
    if not isinstance(variables, dict):
        return env  # Ray refuses it, and says why
    return {**env, "env_vars": {**variables, ATTEMPT_VARIABLE: str(attempt)}}


def _quoted(*words: str) -> str:
    """Words that neither the shell nor the kubelet's `$(VAR)` expansion will change."""
    return literal(shlex.join(words))


def _script(body: Obj, address: str, *, session: str, nodes: int, is_sidecar: bool) -> str:
    """The shell script that submits `body`, unless Ray already has it, and copies its log.

    It first waits until Ray has `nodes` nodes. Given a `session`, it refuses a Ray with any other session name."""
    job_id = body["submission_id"]
    flags = [f"{flag}={orjson.dumps(body[field]).decode()}" for field, flag in SUBMIT_FLAGS.items() if field in body]
    if not is_sidecar:
        flags.append("--no-wait")  # `ray job logs` follows instead, which also works for a retried submitter
    submit = _quoted("ray", "job", "submit", "--address", address, f"--submission-id={job_id}", *flags)
    arguments = _quoted(address, job_id, session, str(nodes))
    lines = [
        "set -e",
        f'rayop_ask() {{ python -c {_quoted(QUERY_RAY_PROGRAM)} "$1" {arguments}; }}',
        "trap 'rayop_ask verdict 2>/dev/null || true' EXIT",
        "rayop_known=0; rayop_ask ready || rayop_known=$?",
        'if [ "$rayop_known" = 0 ]; then',
        f"{submit} -- {body['entrypoint'].strip()}",
        'elif [ "$rayop_known" != 3 ]; then exit 1; fi',
    ]
    if not is_sidecar:
        lines.append(_quoted("ray", "job", "logs", "--address", address, "--follow", "--", job_id))
    return "\n".join(lines)


def _default_container(cluster: RayClusterSpec) -> Obj:
    ray: Obj = next(iter(cluster.head_group_spec.containers), {})
    inherited = {key: ray[key] for key in INHERITED_BY_CONTAINER if key in ray}
    container = {"name": names.SUBMITTER, "image": ray.get("image", ""), **inherited, "resources": DEFAULT_RESOURCES}
    if dig(ray, "securityContext.readOnlyRootFilesystem"):  # `ray job submit` packs a local working_dir into a file
        container["env"] = [value("TMPDIR", "/dev/shm")]
    return container


def _default_pod(cluster: RayClusterSpec) -> Obj:
    head = cluster.head_group_spec.template.get("spec", {})
    inherited = {key: head[key] for key in INHERITED_BY_POD if key in head}
    return {**inherited, "containers": [_default_container(cluster)]}


def _environment(dashboard: str, job_id: str, attempt: int) -> list[Obj]:
    pairs = {"PYTHONUNBUFFERED": "1", "RAY_DASHBOARD_ADDRESS": dashboard, "RAY_JOB_SUBMISSION_ID": literal(job_id)}
    pairs[ATTEMPT_VARIABLE] = str(attempt)  # this shell expands the entrypoint's variables before Ray sees them
    return [value(*pair) for pair in pairs.items()]


def submitter_template(spec: RayJobSpec, cluster: RayClusterSpec) -> Obj:
    """The submitter's pod as a scheduler needs to know it: without its script."""
    template = spec.submitter_pod_template or {}
    if not template.get("spec", {}).get("containers"):
        template = {"spec": _default_pod(cluster)}
    metadata = template.get("metadata", {})
    labels = {**metadata.get("labels", {}), names.CREATED_BY: names.OPERATOR}
    pod = {**template["spec"], "restartPolicy": template["spec"].get("restartPolicy") or "Never"}
    return {"metadata": {"labels": labels, "annotations": metadata.get("annotations", {})}, "spec": pod}


def with_script(
    template: Obj, spec: RayJobSpec, config: Config, job_id: str, attempt: int, dashboard: str, session: str, auth: Auth
) -> Obj:
    """The submitter's pod, ready to run. A command that the user gave takes the script's place."""
    pod = dict(template["spec"])
    first, *others = pod["containers"]
    first = dict(first)
    if not first.get("command"):
        script = _script(
            submission(spec, job_id, attempt), f"http://{dashboard}", session=session, nodes=0, is_sidecar=False
        )
        first.update(command=shell(config), args=[script])
    append(first, "env", _environment(dashboard, job_id, attempt))
    authenticate(pod, first, auth)
    return {**template, "spec": {**pod, "containers": [first, *others]}}


def sidecar(spec: RayJobSpec, cluster: RayClusterSpec, config: Config, job_id: str, attempt: int, workers: int) -> Obj:
    """The container that submits the job from the head pod in SidecarMode, once `workers` have joined Ray."""
    head = cluster.head_group_spec
    port = named_port(head.containers[0], "dashboard") or port_number(head.ray_start_params, "dashboard-port", 8265)
    nodes = 1 + workers
    script = _script(
        submission(spec, job_id, attempt), f"http://127.0.0.1:{port}", session="", nodes=nodes, is_sidecar=True
    )
    container = {**_default_container(cluster), "command": shell(config), "args": [script]}
    append(container, "env", _environment("", job_id, attempt))
    authenticate({}, container, Auth.of(head.containers[0]))
    return container
