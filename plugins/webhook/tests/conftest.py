import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Receiver(ThreadingHTTPServer):
    """Answers each POST with `status`, and keeps the bodies that it took."""

    def __init__(self, listener):
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.server_activate()
        self.url = "http://{}:{}/services/s3cr3t".format(*listener.getsockname())
        self.status, self.taken, self.refused, self.content_types = 200, [], [], set()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, body = self.server.status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (self.server.taken if status == 200 else self.server.refused).append(body)
        self.server.content_types.add(self.headers["Content-Type"])
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receive(monkeypatch):
    """Starts a receiver on a listening socket. Without one, it is on this machine's loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as stack:

        def start(listener=None):
            receiver = stack.enter_context(Receiver(listener or socket.create_server(("127.0.0.1", 0))))
            threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(receiver.shutdown)
            return receiver

        yield start
