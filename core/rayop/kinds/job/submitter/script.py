"""The script that a submitter runs. All but the entrypoint goes into it as plain text."""

from __future__ import annotations

import shlex

import orjson

from rayop.api import names
from rayop.kinds.cluster.render.containers import literal
from rayop.kinds.job.ray.polls import BY_HEAD_NODE, MARK_KEY, NODES_WHERE
from rayop.kinds.job.submitter.entrypoint import hand_over
from rayop.kube.kinds import Obj, dig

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
# Both fail if Ray's job of this id lacks the mark, since it is then someone else's.
QUERY_RAY_PROGRAM = f"""\
import json, os, sys, time, urllib.error, urllib.parse, urllib.request
step, address, job, mark, session, nodes = sys.argv[1:]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
def get(path):
    token, file = os.environ.get("RAY_AUTH_TOKEN"), "/var/run/secrets/ray.io/serviceaccount/token"
    if not token and os.path.exists(file):
        token = open(file).read().strip()
    on = token and os.environ.get("RAY_AUTH_MODE") == "token"
    headers = {{"x-ray-authorization": "Bearer " + token}} if on else {{}}
    return direct.open(urllib.request.Request(address + path, headers=headers), timeout=10).read()
def status():
    record = json.loads(get("/api/jobs/" + urllib.parse.quote(job, safe="")))
    if mark and (record.get("metadata") or {{}}).get("{MARK_KEY}") != mark:
        sys.exit("Ray already has another job with the id " + repr(job) + ".")
    return record["status"]
def joined():
    return sum(node["raylet"]["state"] == "ALIVE" for node in json.loads(get("/nodes?view=summary"))["data"]["summary"])
def is_same_ray():
    if session.startswith("{BY_HEAD_NODE}"):
        node = urllib.parse.quote(session[{len(BY_HEAD_NODE)}:], safe="")
        return json.loads(get("{NODES_WHERE}node_id&filter_values=" + node))["data"]["result"]["result"]
    return json.loads(get("/api/version")).get("session_name") == session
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
if session and not is_same_ray():
    sys.exit("The head that this job was sent to is gone. The job is not submitted again.")
try:
    status()
    sys.exit(3)
except urllib.error.URLError:
    pass
"""

MAX_LOG_CHARS_TO_FETCH = 1_000_000
NO_SDK = 4
# Ray keeps a log's stream open for 3 to 4 s after the job has ended, and the cluster is held for that long. So once the
# stream is quiet and the job has ended, this fetches the rest. Ray gives a log only whole, so a long one is left to the
# stream. It exits with NO_SDK, having printed nothing, if this Python cannot use Ray's SDK.
FOLLOW_LOG_PROGRAM = f"""\
import asyncio, contextlib, os, sys, threading, time
address, job = sys.argv[1:]
try:
    from ray.job_submission import JobSubmissionClient
    ray = JobSubmissionClient(address)
except Exception:
    sys.exit({NO_SDK})
copied, printing = "", threading.Lock()
def finish(rest, info):
    print(rest + "Job " + repr(job) + " " + info.status.value.lower() + ": " + str(info.message), flush=True)
    os._exit(0)
def fetch_rest():
    while len(copied) < {MAX_LOG_CHARS_TO_FETCH}:
        before = copied
        time.sleep(0.5)
        with contextlib.suppress(Exception):
            info = copied and copied == before and ray.get_job_info(job)
            if info and info.status.is_terminal():
                whole = ray.get_job_logs(job)
                with printing:
                    if len(copied) < {MAX_LOG_CHARS_TO_FETCH} and whole.startswith(copied):
                        finish(whole[len(copied):], info)
                return
async def stream():
    global copied
    async for text in ray.tail_job_logs(job):
        with printing:
            print(text, end="", flush=True)
            if len(copied) < {MAX_LOG_CHARS_TO_FETCH}:
                copied += text
threading.Thread(target=fetch_rest, daemon=True).start()
asyncio.run(stream())
with printing:
    finish("", ray.get_job_info(job))
"""


def _quoted(*words: str) -> str:
    """Words that neither the shell nor the kubelet's `$(VAR)` expansion will change."""
    return literal(shlex.join(words))


def submitter_script(body: Obj, address: str, *, session: str, nodes: int, is_sidecar: bool) -> list[str]:
    """The shell script, and its arguments, that submits `body` unless Ray already has it, and copies its log.

    It first waits until Ray has `nodes` nodes. Given a `session`, it refuses a Ray with any other session name."""
    job_id = body["submission_id"]
    flags = [f"{flag}={orjson.dumps(body[field]).decode()}" for field, flag in SUBMIT_FLAGS.items() if field in body]
    if not is_sidecar:
        flags.append("--no-wait")  # the log is followed apart, which also works for a retried submitter
    submit = _quoted("ray", "job", "submit", "--address", address, f"--submission-id={job_id}", *flags)
    arguments = _quoted(address, job_id, body.get("metadata", {}).get(MARK_KEY, ""), session, str(nodes))
    # Every Ray node has the token, and Ray would print one that was lent to the entrypoint.
    handover = hand_over(body["entrypoint"], submit, {"RAY_AUTH_TOKEN", *dig(body, "runtime_env.env_vars", ())})
    lines = [
        "set -e",
        f'rayop_ask() {{ python -c {_quoted(QUERY_RAY_PROGRAM)} "$1" {arguments}; }}',
        "trap 'rayop_ask verdict 2>/dev/null || true' EXIT",
        "rayop_known=0; rayop_ask ready || rayop_known=$?",
        'if [ "$rayop_known" = 0 ]; then',
        *handover.lines,
        'elif [ "$rayop_known" != 3 ]; then exit 1; fi',
    ]
    if not is_sidecar:
        follow = _quoted("python", "-c", FOLLOW_LOG_PROGRAM, address, job_id)
        follow_by_cli = _quoted("ray", "job", "logs", "--address", address, "--follow", "--", job_id)
        lines.append(f'{follow} || {{ [ "$?" = {NO_SDK} ] && {follow_by_cli}; }}')
    script = "\n".join(lines)
    return [script] if handover.argument is None else [script, names.SUBMITTER, handover.argument]
