"""Takes what the webhook observer posts."""

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rayop.kube.kinds import Obj


class Receiver(ThreadingHTTPServer):
    """Answers each POST with `status`, and keeps the bodies that it took."""

    def __init__(self, listener: socket.socket) -> None:
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.server_activate()
        self.url = "http://{}:{}/services/s3cr3t".format(*listener.getsockname())
        self.status = 200
        self.taken: list[Obj] = []
        self.refused: list[Obj] = []
        self.content_types: set[str] = set()


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        status, body = self.server.status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (self.server.taken if status == 200 else self.server.refused).append(body)
        self.server.content_types.add(self.headers["Content-Type"])
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def receiving(listener: socket.socket) -> Iterator[Receiver]:
    with Receiver(listener) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
