"""The Python program that a submitter's script calls for each step. It must run on the Python of any Ray image.

It does not import Ray, which takes seconds of CPU while the gang is held. Not every image has curl or wget."""

from __future__ import annotations

from rayop.api import names
from rayop.kinds.job.ray.polls import BY_HEAD_NODE, NODES_WHERE

TERMINATION_LOG = "/dev/termination-log"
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
NEEDS_CLI = 4
"""The exit code of a step that has done nothing, and leaves its work to Ray's CLI."""
CLI_VARIABLES = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_JOB_HEADERS", "RAY_JOB_SUBMIT_HOOK")
"""Each changes what Ray's CLI sends, or where to."""
SAME_IN_EVERY_CLI = r"(?s)[\w@%+=:,./-]+|(?=.* )(?:[^\\$`]|\\x)*"
"""A word that reaches the job unchanged, whether `ray job submit` quotes it in the newer way or the older."""
MAX_LOG_CHARS_TO_FETCH = 1_000_000

CLIENT = f"""\
import contextlib, json, os, re, shlex, sys, threading, time, urllib.error, urllib.parse, urllib.request
step, *command, address, job, mark, session, nodes = sys.argv[1:]
job_path = "/api/jobs/" + urllib.parse.quote(job, safe="")
direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
def headers():
    token, file = os.environ.get("RAY_AUTH_TOKEN"), "/var/run/secrets/ray.io/serviceaccount/token"
    if not token and os.path.exists(file):
        token = open(file).read()
    on = token and os.environ.get("RAY_AUTH_MODE") == "token"
    return {{"x-ray-authorization": "Bearer " + token.strip()}} if on else {{}}
def get(path):
    return direct.open(urllib.request.Request(address + path, headers=headers()), timeout=10).read()
def is_denied(error):
    return getattr(error, "code", 0) in (401, 403)
def record():
    found = json.loads(get(job_path))
    if mark and (found.get("metadata") or {{}}).get("{names.MARK_KEY}") != mark:
        sys.exit("Ray already has another job with the id " + repr(job) + ".")
    return found
"""

# Waits for Ray. It exits with 0 if the job is still to be submitted, and with 3 if Ray already has it. It fails if
# Ray's job of this id lacks the mark, since that is then someone else's.
READY = f"""\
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
            if is_denied(error):
                return
        if tries % 30 == 2:
            print("Waiting for " + what + ".", file=sys.stderr)
        time.sleep(1)
if step == "ready":
    wait("Ray at " + address, lambda: b"success" in get("/api/gcs_healthz"))
    if int(nodes) > 1:
        wait(nodes + " Ray nodes", lambda: joined() >= int(nodes))
    if session and not is_same_ray():
        sys.exit("The head that this job was sent to is gone. The job is not submitted again.")
    try:
        record()
        sys.exit(3)
    except urllib.error.URLError:
        pass
"""

# Writes the job's status to the termination message, where it outlives the head.
VERDICT = f"""\
def leave_verdict(info):
    with contextlib.suppress(OSError), open("{TERMINATION_LOG}", "w") as log:
        log.write("{RAY_STATUS_PREFIX}" + info["status"])
if step == "verdict":
    leave_verdict(record())
"""

# Sends what `command`, a `ray job submit`, would. The CLI knows more places to find a token in.
SUBMIT = f"""\
if step in ("submit", "follow") and any(map(os.environ.get, {CLI_VARIABLES!r})):
    sys.exit({NEEDS_CLI})
if step == "submit":
    end = command.index("--")
    flags, words = dict(flag.split("=", 1) for flag in command[:end] if "=" in flag), command[end + 1:]
    if not words or not all(re.fullmatch(r"{SAME_IN_EVERY_CLI}", word) for word in words):
        sys.exit({NEEDS_CLI})
    body = {{field: json.loads(flags[flag]) for field, flag in {SUBMIT_FLAGS!r}.items() if flag in flags}}
    body.update(submission_id=job, entrypoint=" ".join(map(shlex.quote, words)))
    as_json = dict(headers(), **{{"Content-Type": "application/json"}})
    try:
        direct.open(urllib.request.Request(address + "/api/jobs/", json.dumps(body).encode(), as_json))
    except urllib.error.HTTPError as error:
        sys.exit({NEEDS_CLI} if is_denied(error) else "Ray refused the job: " + error.read().decode(errors="replace"))
    print("Job " + repr(job) + " submitted successfully")
"""

# Copies the log, and leaves the verdict. Ray keeps its stream open for 3 to 4 s after the job has ended, and the
# cluster is held for that long. So once the stream is quiet and the job has ended, this fetches the rest. Ray gives a
# log only whole, so a long one is left to the stream. aiohttp comes with Ray's dashboard.
FOLLOW = f"""\
copied, printing = "", threading.Lock()
def has_ended(info):
    return info["status"] in ("SUCCEEDED", "FAILED", "STOPPED")
def finish(rest, info):
    print(rest + "Job " + repr(job) + " " + info["status"].lower() + ": " + str(info.get("message")), flush=True)
    leave_verdict(info)
    os._exit(0)
def fetch_rest():
    began = time.monotonic()
    while len(copied) < {MAX_LOG_CHARS_TO_FETCH}:
        before = copied
        time.sleep(0.1 if time.monotonic() < began + 10 else 0.5)
        with contextlib.suppress(Exception):
            info = copied and copied == before and record()
            if info and has_ended(info):
                whole = json.loads(get(job_path + "/logs"))["logs"]
                with printing:
                    if len(copied) < {MAX_LOG_CHARS_TO_FETCH} and whole.startswith(copied):
                        finish(whole[len(copied):], info)
                return
async def stream():
    global copied
    async with aiohttp.ClientSession(headers=headers()) as http:
        socket = await http.ws_connect(address + job_path + "/logs/tail")
        while True:
            message = await socket.receive()
            if message.type != aiohttp.WSMsgType.TEXT:
                return message.type == aiohttp.WSMsgType.CLOSE
            with printing:
                print(message.data, end="", flush=True)
                if len(copied) < {MAX_LOG_CHARS_TO_FETCH}:
                    copied += message.data
if step == "follow":
    try:
        import asyncio, aiohttp
        record()
    except Exception:
        sys.exit({NEEDS_CLI})
    threading.Thread(target=fetch_rest, daemon=True).start()
    was_closed = asyncio.run(stream())
    with printing:
        info = record()
        if was_closed and has_ended(info):
            finish("", info)
    sys.exit("The stream of the job's log broke off.")
"""

SIDECAR_PROGRAM = CLIENT + READY + VERDICT
PROGRAM = SIDECAR_PROGRAM + SUBMIT + FOLLOW
