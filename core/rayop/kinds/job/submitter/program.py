"""The Python that a submitter's script calls. It must run on the Python of any Ray image."""

from __future__ import annotations

from rayop.kinds.job.ray.polls import BY_HEAD_NODE, MARK_KEY, NODES_WHERE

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
PROGRAM = f"""\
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
