"""A mock of the capacity service, on loopback: `python -m rayop_rest_capacity.service PORT CPUS`.

PUT    /reservations/ID  {"cpu": 3.5}  ->  {"state": "granted", "waiting", "refused" or "revoked", "reason": "..."}
DELETE /reservations/ID                    frees it; one that does not exist is already free
POST   /reservations/ID/revoke             asks its holder to leave; it counts until it is deleted
GET    /reservations                   ->  {ID: CPUs}
"""

import contextlib
import json
import socket
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer


class Service(HTTPServer):
    def __init__(self, cpus: float, listener: socket.socket | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener or socket.create_server(("127.0.0.1", 0))
        self.server_activate()
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.cpus, self.broken = cpus, False
        self.held: dict[str, float] = {}
        self.revoked: set[str] = set()

    def reserve(self, name: str, cpu: float) -> tuple[str, str]:
        free = self.cpus - sum(held for other, held in self.held.items() if other != name)
        if name in self.revoked:
            return "revoked", "the capacity service took its reservation back"
        if cpu > self.cpus:
            return "refused", f"it asks for {cpu:g} CPUs, and the capacity service has {self.cpus:g} in all"
        if cpu > free:
            return "waiting", f"it asks for {cpu:g} CPUs, and the capacity service has {free:g} free"
        self.held[name] = cpu
        return "granted", ""

    @contextlib.contextmanager
    def running(self) -> Iterator["Service"]:
        thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Service

    def _serve(self) -> None:
        service, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer: object = {}
        match self.command, self.path.strip("/").split("/"):
            case _ if service.broken:
                return self.send_error(503)
            case "PUT", ["reservations", name]:
                state, reason = service.reserve(name, json.loads(body)["cpu"])
                answer = {"state": state, "reason": reason}
            case "DELETE", ["reservations", name]:
                service.held.pop(name, None)
                service.revoked.discard(name)
            case "POST", ["reservations", name, "revoke"]:
                service.revoked.add(name)
            case "GET", ["reservations"]:
                answer = service.held
            case _:
                return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())
        return None

    do_GET = do_PUT = do_POST = do_DELETE = _serve


if __name__ == "__main__":
    Service(float(sys.argv[2]), socket.create_server(("127.0.0.1", int(sys.argv[1])))).serve_forever()
