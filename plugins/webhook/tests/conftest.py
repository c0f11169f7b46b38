import contextlib
import socket

import pytest

from support.receiver import receiving


@pytest.fixture
def receive(monkeypatch):
    """Starts a receiver on a listening socket. Without one, it is on this machine's loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as stack:
        yield lambda listener=None: stack.enter_context(receiving(listener or socket.create_server(("127.0.0.1", 0))))
