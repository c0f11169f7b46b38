"""Prints one attempt's log: all that the best source has, and then what only the kept tail has."""

from __future__ import annotations

import asyncio
import collections
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from rayop.diagnose.logs.sources import Source, Sources, Tail, Unreadable
from rayop.diagnose.logs.text import LineBuffer, lines_of, overlap_end, shown
from rayop.errors import UserError
from rayop.kinds.job.attempt import Attempt
from rayop.kinds.job.ray.stop import may_run_in_ray
from rayop.kinds.job.report import history
from rayop.kinds.job.spec import State

LOOK_INTERVAL_SECONDS = 2
LAST_LINES_SECONDS = 1
"""How long a stream stays open after its attempt's end."""
REMEMBERED_LINES = 200


def choose_attempt(job: Attempt, asked: int | None, follow: bool) -> int:
    """By default the current one. Between attempts that is the last, or the next if it is to be followed."""
    known = {ended.attempt for ended in history.attempts(job)}
    if job.key or follow:
        known.add(job.record.attempt)
    if not known:
        raise UserError(f"RayJob {job.name} has not started, so it has no log: pass --follow to wait for it")
    if asked is not None and asked not in known:
        listed = ", ".join(map(str, sorted(known)))
        raise UserError(f"RayJob {job.name} has no attempt {asked} in its history, which has {listed}")
    return max(known) if asked is None else asked


def is_over(job: Attempt, attempt: int) -> bool:
    """Its driver will print no more."""
    if attempt != job.record.attempt:
        return True
    return job.state in (State.COMPLETE, State.FAILED) and not may_run_in_ray(job)


class LogReader:
    """`look` gives the job as it now is, or None once it has been deleted. `note` says what the log lacks."""

    def __init__(
        self,
        sources: Sources,
        attempt: int,
        look: Callable[[], Awaitable[Attempt | None]],
        write: Callable[[str], None],
        note: Callable[[str], None],
    ) -> None:
        self._sources, self._attempt, self._look = sources, attempt, look
        self._write, self._note = write, note
        self._source: Source | None = None
        """The one that is being printed. No other can go on from it, since each has its own start."""
        self._bytes_read = 0
        self._buffer = LineBuffer()
        self._printed: collections.deque[str] = collections.deque(maxlen=REMEMBERED_LINES)
        self._problems: dict[str, str] = {}
        self._has_told = False

    async def print_once(self, job: Attempt) -> None:
        await self._print_best(job)
        await self._finish(job)

    async def follow(self, job: Attempt) -> None:
        """A stream that breaks is opened again."""
        if is_over(job, self._attempt):
            await self.print_once(job)
            return
        latest: Attempt | None = job
        copying = asyncio.create_task(self._print_best(job))
        while latest and not is_over(job := latest, self._attempt):
            await asyncio.sleep(LOOK_INTERVAL_SECONDS)
            latest = await self._look()
            if copying.done() and latest:
                copying.result()
                self._tell_if_unreadable(job)
                copying = asyncio.create_task(self._print_best(latest))
                if is_over(latest, self._attempt):
                    await copying
        await self._drain(copying)
        await self._finish(job)

    def _tell_if_unreadable(self, job: Attempt) -> None:
        """Once. Until the driver runs, Ray has no log to give."""
        if job.stored.job_status == "RUNNING" and self._source is None and self._problems and not self._has_told:
            self._has_told = True
            for name, problem in self._problems.items():
                self._note(f"Still trying to read the log from {name}: {problem}")

    async def _drain(self, copying: asyncio.Task[None]) -> None:
        """Ray never ends a stream, so it is closed once it is quiet."""
        before = -1
        while not copying.done() and before != self._bytes_read:
            before = self._bytes_read
            await asyncio.wait([copying], timeout=LAST_LINES_SECONDS)
        copying.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await copying

    async def _print_best(self, job: Attempt) -> None:
        for source in self._sources.of(job, self._attempt, is_over(job, self._attempt)):
            if self._source is None or self._source.name == source.name:
                try:
                    await self._print_from(source)
                except Unreadable as error:
                    self._problems[source.name] = str(error)
                else:
                    self._problems.pop(source.name, None)

    async def _print_from(self, source: Source) -> None:
        position = 0
        async with contextlib.aclosing(source.read()) as chunks:
            async for chunk in chunks:
                self._source = source
                new = chunk[max(self._bytes_read - position, 0) :]
                position += len(chunk)
                self._bytes_read += len(new)
                self._print(self._buffer.add(new))

    async def _finish(self, job: Attempt) -> None:
        self._print(self._buffer.flush())
        broke = self._problems.get(self._source.name, "") if self._source else ""
        if self._source and self._source.has_end and not broke:
            return
        try:
            tail = await self._sources.tail(job, self._attempt)
        except Unreadable as error:
            tail, self._problems["its Secret"] = None, str(error)
        if tail:
            self._print_rest(tail)
        elif self._source is None:
            raise UserError(self._why_no_log(job))
        elif broke:
            self._note(f"The log from {self._source.name} broke off: {broke}")

    def _print_rest(self, tail: Tail) -> None:
        lines = lines_of(tail.text)
        start = overlap_end(list(self._printed), lines)
        if not start and tail.is_cut:
            self._note("Only the end of the log was kept, so lines are missing here.")
        self._print(lines[start:])

    def _print(self, lines: Sequence[str]) -> None:
        if lines:
            hidden = self._sources.without_token("\n".join(lines)).split("\n")
            self._printed.extend(hidden)
            self._write("".join(f"{shown(line)}\n" for line in hidden))

    def _why_no_log(self, job: Attempt) -> str:
        attempt = f"attempt {self._attempt} of RayJob {job.name}"
        if self._problems:
            tried = (f"\n  from {name}: {problem}" for name, problem in self._problems.items())
            return f"cannot read the log of {attempt}:{''.join(tried)}"
        if not is_over(job, self._attempt):
            return f"{attempt} has no log yet: pass --follow to wait for it, or --attempt for an earlier one"
        return f"{attempt} left no log: it never ran, or lost its head with no notice. See `rayop explain {job.name}`"
