"""The clock that follows the API server's."""

from email.utils import formatdate

import pytest

from rayop.kube.server_clock import ServerClock

START = 1_800_000_000


class Machine:
    def __init__(self, ahead=0):
        self.server, self.wall, self.monotonic = START, START + ahead, 5.0
        self.clock = ServerClock(lambda: self.monotonic, lambda: self.wall)
        self.after(0)

    def after(self, seconds):
        """The clock's time since the start, once a reply has come after that long."""
        self.server += seconds
        self.wall += seconds
        self.monotonic += seconds
        self.clock.observe(formatdate(self.server, usegmt=True), 0)
        return self.clock.now() - START


@pytest.mark.parametrize("ahead", [-86_400, -600, 0, 600, 86_400])
def test_the_first_reply_sets_it_to_the_second(ahead):
    assert 10 <= Machine(ahead).after(10) <= 11


@pytest.mark.parametrize("jump", [-7200, -600, 600, 7200])
def test_a_jump_of_our_clock_changes_nothing(jump):
    machine = Machine()
    machine.wall += jump
    assert machine.after(10) == 10


@pytest.mark.parametrize("jump", [-600, 600, 7200])
def test_a_jump_of_the_servers_clock_is_followed_slowly(jump):
    machine = Machine()
    machine.server += jump
    assert machine.after(0) == 0
    assert machine.after(100) == pytest.approx(102 if jump > 0 else 98)
    assert machine.after(400_000) == pytest.approx(400_100 + jump, abs=1)


def test_a_machine_that_has_slept_catches_up_at_once():
    machine = Machine()
    machine.server += 30_000
    machine.wall += 30_000
    assert machine.after(1) == 30_001


@pytest.mark.parametrize("date", ["", "soon", "Thu, 99 Dec 2026 08:00:00 GMT"])
def test_an_unreadable_date_is_ignored(date):
    machine = Machine()
    machine.clock.observe(date, 0)
    assert machine.after(10) == 10
