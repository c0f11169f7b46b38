"""`rayop logs`: which attempt it reads, how it joins a log's pieces, and what reaches the terminal."""

import asyncio

import pytest

from diagnose.offline_snapshot import snapshot_of
from rayop.diagnose.logs import reader
from rayop.diagnose.logs.reader import LogReader, choose_attempt
from rayop.diagnose.logs.sources import Source, Sources, Tail, Unreadable
from rayop.errors import UserError
from rayop.kinds.job.life import find_attempt
from rayop.reconcile.plan import Plan
from rayop.testing import Harness, ray_job


def attempt_of(k8s):
    return find_attempt(snapshot_of(k8s).world(), Plan(), k8s.one("RayJob"))


@pytest.fixture
def k8s():
    harness = Harness()
    harness.add(ray_job(backoffLimit=1))
    return harness


class Given(Sources):
    """Each time that a source is opened, it gives its next list of chunks. An exception among them is raised."""

    def __init__(self, tail=None, **openings):
        super().__init__(None, follow=False)
        self._tail, self._openings = tail, openings

    def of(self, job, attempt, is_over):
        return [Source(name, lambda name=name: self._read(name)) for name in self._openings]

    async def _read(self, name):
        for chunk in self._openings[name].pop(0) if self._openings[name] else ():
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    async def tail(self, job, attempt):
        return self._tail


def printed(k8s, sources):
    output = []
    log = LogReader(sources, 1, None, output.append, lambda note: output.append("<note>\n"))
    asyncio.run(log.print_once(attempt_of(k8s)))
    return "".join(output)


def test_a_terminal_only_shows_what_a_program_printed(k8s):
    raw = "\x1b[36m(worker)\x1b[0m é\tb\r\n\x1b]0;title\x07\x9b2J\n10%\r20%".encode() + b"\xff"
    bytewise = [raw[index : index + 1] for index in range(len(raw))]
    expected = "(worker) é\tb\n\\x1b]0;title\\x07\\x9b2J\n10%\n20%\ufffd\n"
    assert printed(k8s, Given(Ray=[[raw]])) == printed(k8s, Given(Ray=[bytewise])) == expected


@pytest.mark.parametrize(
    ("copied", "tail", "expected"),
    [
        (b"1\n2\n3\n4\n", Tail("2\n3\n4\n5\n", True), "1\n2\n3\n4\n5\n"),
        (b"1\n2\nJob stopped\n", Tail("1\n2\n", False), "1\n2\nJob stopped\n"),
        (b"1\n\n2\n", Tail("8\n\n9\n", True), "1\n\n2\n<note>\n8\n\n9\n"),
        (b"", Tail("1\n2\n", False), "1\n2\n"),
        (b"", Tail("8\n9\n", True), "<note>\n8\n9\n"),
    ],
)
def test_the_kept_tail_completes_a_copy(k8s, copied, tail, expected):
    assert printed(k8s, Given(tail, pod=[[copied]])) == expected


def test_a_source_that_is_refused_gives_way_to_the_next(k8s):
    assert printed(k8s, Given(Ray=[[Unreadable("forbidden")]], pod=[[b"1\n"]])) == "1\n"
    with pytest.raises(UserError, match="from Ray: forbidden"):
        printed(k8s, Given(Ray=[[Unreadable("forbidden")]]))


def test_a_stream_that_breaks_goes_on_where_it_was(k8s, monkeypatch):
    monkeypatch.setattr(reader, "LOOK_INTERVAL_SECONDS", 0)
    running = attempt_of(k8s)
    k8s.finish()
    looks, output = [running, running, attempt_of(k8s)], []

    async def look():
        return looks.pop(0)

    sources = Given(Ray=[[b"1\n2", Unreadable("reset")], [b"1\n", b"22\n3\n"]])
    asyncio.run(LogReader(sources, 1, look, output.append, output.append).follow(running))
    assert "".join(output) == "1\n22\n3\n"


def test_each_attempt_is_read_from_its_own_submitter(k8s):
    first = k8s.pods("submittergroup")[0]["metadata"]["name"]
    k8s.finish("FAILED")
    second = k8s.pods("submittergroup")[0]["metadata"]["name"]
    k8s.finish()
    job, sources = attempt_of(k8s), Sources(None, follow=False)
    assert [[each.name for each in sources.of(job, n, True)] for n in (1, 2)] == [[f"pod {first}"], [f"pod {second}"]]
    assert choose_attempt(job, None, follow=False) == 2
    with pytest.raises(UserError, match="no attempt 3 in its history, which has 1, 2"):
        choose_attempt(job, 3, follow=False)


def test_between_attempts_the_last_is_read_and_the_next_is_followed(k8s):
    k8s.patch(k8s.one("RayJob"), {"spec": {"suspend": True}})
    k8s.advance(2)
    assert [choose_attempt(attempt_of(k8s), None, follow) for follow in (False, True)] == [1, 2]
