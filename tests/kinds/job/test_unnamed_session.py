"""Ray 2.9's `/api/version` has no session name, so its head's node shows whether it is still the same Ray."""

import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from rayop.kinds.job.ray.polls import JobReply, JobRequest
from rayop.kinds.job.submitter.program import PROGRAM
from rayop.kube.runtime import REAL
from rayop.operator.polling.pollers.job import JobPoller


class OldRay:
    def __init__(self, head):
        self.head, self.submitted = head, 0

    def respond(self, method, url):
        path, query = urlsplit(url).path, parse_qs(urlsplit(url).query)
        self.submitted += method == "POST"
        if path == "/api/v0/nodes":
            node = {"node_id": self.head, "is_head_node": True}
            nodes = [node] if [str(node[query["filter_keys"][0]])] == query["filter_values"] else []
            return 200, json.dumps({"data": {"result": {"result": nodes}}}).encode()
        return (404, b"") if path == "/api/jobs/id" else (200, b'{"ray_version": "2.9.3", "gcs": "success"}')

    async def call(self, address, method, path, body=None, expected=()):
        return self.respond(method, path)

    def require_leadership(self):
        pass

    def quote(self, text, most):
        return text


def exchange(ray, **fields):
    request = JobRequest(subject="job", dashboard=None, job_id="id", **fields)
    return asyncio.run(JobPoller(ray, REAL).exchange(request, JobReply(request)))


@pytest.mark.parametrize(("head", "is_sent"), [("aa", True), ("bb", False)])
def test_the_operator_submits_only_to_the_ray_of_its_preflight(head, is_sent):
    session, ray = exchange(OldRay("aa"), action="preflight").session, OldRay(head)
    reply = exchange(ray, action="submit", session=session, body={})
    assert (ray.submitted, bool(reply.refused)) == (is_sent, not is_sent)


@pytest.mark.parametrize(("head", "code"), [("aa", 0), ("bb", 1)])
def test_so_does_a_submitter(head, code):
    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = OldRay(head).respond("GET", self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    session = exchange(OldRay("aa"), action="preflight").session
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        arguments = ["ready", f"http://127.0.0.1:{server.server_port}", "id", "", session, "1"]
        done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True)
        server.shutdown()
    assert (done.returncode, "is gone" in done.stderr) == (code, bool(code))
