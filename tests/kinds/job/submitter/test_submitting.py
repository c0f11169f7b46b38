"""A submitter sends its job without Ray's CLI, unless the CLI would do more. A real bash and Python run its script."""

import json
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.kinds.job.submitter.program import SAME_IN_EVERY_CLI
from rayop.kinds.job.submitter.script import submitter_script
from rayop.local.node.environment import expand

HOSTILE = "$HOME $(HOME) `id` 'a' \"b\" é\n="
ONLY_SUBMITS = f'python() {{ [ "$3" != submit ] || {sys.executable} -IS "$@"; }}; ray() {{ echo "the CLI: $2"; }}\n'


def submit(status=200, env=None, **fields):
    """The headers and the body of each request that Ray got, and how the script ended."""
    requests = []

    class Dashboard(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/api/jobs/"
            requests.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"Ray's reply")

    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        body, address = (
            {"entrypoint": "true", "submission_id": "id", **fields},
            f"http://127.0.0.1:{server.server_port}",
        )
        words = submitter_script(body, address, session="", nodes=0, is_sidecar=False)
        script, *arguments = (expand(word, {"HOME": "/home"}) for word in words)
        argv = ["/bin/bash", "-c", ONLY_SUBMITS + script, *arguments]
        done = subprocess.run(argv, env={"PATH": "/nowhere", **(env or {})}, capture_output=True, text=True)
        server.shutdown()
    return requests, done


def test_ray_gets_every_field_as_written_with_the_token_and_past_any_proxy():
    remote = {"working_dir": "s3://bucket/code.zip", "py_modules": ["gs://bucket/lib.zip"], "pip": ["torch>=2"]}
    fields = {
        "entrypoint": "python 'a b.py' --x=1 -- 'print(\"a\", 1)'",
        "submission_id": HOSTILE,
        "runtime_env": {"env_vars": {"A": HOSTILE}, **remote},
        "metadata": {HOSTILE: HOSTILE},
        "entrypoint_num_cpus": 2,
        "entrypoint_num_gpus": 0.5,
        "entrypoint_resources": {"disk": 1},
    }
    env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t0ken\n", "http_proxy": "http://127.0.0.1:1"}
    [(headers, body)], done = submit(env=env, **fields)
    assert (body, headers["x-ray-authorization"]) == (fields, "Bearer t0ken")
    assert (done.returncode, done.stdout) == (0, f"Job {HOSTILE!r} submitted successfully\n")


def test_a_script_needs_no_cli_either():
    [(_, body)], _ = submit(entrypoint="X='a\\b' && echo \"$X\" $MINE", env={"MINE": "it's mine"})
    assert subprocess.check_output(body["entrypoint"], shell=True, text=True) == "a\\b it's mine\n"


@pytest.mark.parametrize(
    "case",
    [
        {"runtime_env": {"working_dir": "."}},
        {"runtime_env": {"py_modules": ["s3://bucket/lib.zip", "lib"]}},
        {"runtime_env": {"pip": "requirements.txt"}},
        {"runtime_env": {"pip": {"packages": "requirements.txt"}}},
        {"runtime_env": {"conda": "environment.yml"}},
        {"entrypoint": "echo a '|' cat"},
        {"entrypoint": "echo \"'x=[1,2]'\""},
        {"env": {"RAY_JOB_HEADERS": '{"team": "a"}'}},
        {"env": {"RAY_API_SERVER_ADDRESS": "https://gateway"}},
    ],
    ids=json.dumps,
)
def test_what_only_the_cli_can_send_is_left_to_it(case):
    requests, done = submit(**case)
    assert (requests, done.returncode, done.stdout) == ([], 0, "the CLI: submit\n")


@pytest.mark.parametrize("status", [401, 403])
def test_the_cli_may_have_a_token_that_the_submitter_lacks(status):
    _, done = submit(status)
    assert (done.returncode, done.stdout) == (0, "the CLI: submit\n")


@pytest.mark.parametrize("status", [400, 500])
def test_any_other_refusal_fails_the_submitter_with_rays_words_and_is_not_sent_again(status):
    requests, done = submit(status)
    assert (len(requests), done.returncode, done.stdout) == (1, 1, "")
    assert done.stderr == "Ray refused the job: Ray's reply\n"


BITS = ["a", " ", "'", '"', "\\", "\\x41", "$X", "`", ";", "|", "#", "*", "~", "!", "%", "=", "é", "\n", "\t", "{a,b}"]
WORDS = st.lists(st.sampled_from(BITS), max_size=4).map(" ".join)


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given((WORDS | st.sampled_from(BITS)).filter(re.compile(SAME_IN_EVERY_CLI).fullmatch))
def test_a_word_that_is_sent_without_the_cli_means_the_same_to_the_older_and_the_newer(word):
    for join in (subprocess.list2cmdline, shlex.join):
        assert subprocess.check_output(join(["printf", "%s", word]), shell=True, text=True) == word
