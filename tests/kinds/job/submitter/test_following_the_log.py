"""How the submitter copies a job's log from a stand-in for the dashboard. tests/local/test_ray.py has real Ray."""

import asyncio
import os
import sys

import pytest
from aiohttp import test_utils, web

from rayop.kinds.job.submitter.program import MAX_LOG_CHARS_TO_FETCH, NEEDS_CLI, PROGRAM, TERMINATION_LOG

ENDING = "Job 'id' failed: why\n"
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t0ken"}
BREAK = object()


def follow(stream, whole="", status="FAILED", env=TOKEN, options=(), verdict=os.devnull):
    """The exit code and the output. `stream` has texts, and pauses in seconds. `whole` is the fetched log."""

    @web.middleware
    async def token_auth(request, handler):
        if request.headers.get("x-ray-authorization") != "Bearer t0ken":
            raise web.HTTPUnauthorized
        return await handler(request)

    async def tail(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        for item in stream:
            if item is BREAK:
                request.transport.close()
            else:
                await (socket.send_str(item) if isinstance(item, str) else asyncio.sleep(item))
        return socket

    def reply(**body):
        async def handler(_):
            return web.json_response(body)

        return handler

    async def run():
        app = web.Application(middlewares=[token_auth])
        app.router.add_get("/api/jobs/id", reply(status=status, message="why"))
        app.router.add_get("/api/jobs/id/logs", reply(logs=whole))
        app.router.add_get("/api/jobs/id/logs/tail", tail)
        async with test_utils.TestServer(app) as server, asyncio.timeout(60):
            program = PROGRAM.replace(TERMINATION_LOG, str(verdict))
            argv = [sys.executable, *options, "-c", program, "follow", f"http://127.0.0.1:{server.port}"]
            process = await asyncio.create_subprocess_exec(
                *argv, "id", "", "", "0", env=env, stdout=asyncio.subprocess.PIPE
            )
            output, _ = await process.communicate()
        return process.returncode, output.decode()

    return asyncio.run(run())


def test_the_rest_of_an_ended_jobs_log_is_fetched_without_waiting_for_the_stream():
    assert follow(["one\nt", 3600, "never"], whole="one\ntwo\n") == (0, "one\ntwo\n" + ENDING)


def test_the_verdict_is_left_in_the_termination_message_if_that_can_be_written(tmp_path):
    assert follow([], verdict=tmp_path / "message") == follow([], verdict=tmp_path / "no/folder") == (0, ENDING)
    assert (tmp_path / "message").read_text() == "ray-job-status=FAILED"


def test_a_long_log_is_left_to_the_stream():
    first = "x" * MAX_LOG_CHARS_TO_FETCH
    assert follow([first, 0.5, "streamed\n"], whole=first + "fetched") == (0, first + "streamed\n" + ENDING)


def test_a_fetched_log_that_does_not_begin_with_what_was_streamed_is_not_used():
    assert follow(["one\n", 0.5, "two\n"], whole="rotated\n") == (0, "one\ntwo\n" + ENDING)


def test_a_broken_stream_fails_the_submitter_so_that_its_job_tries_again():
    assert follow(["one\n", BREAK]) == (1, "one\n")


def test_so_does_a_stream_that_is_closed_while_the_job_runs():
    assert follow(["one\n"], status="RUNNING") == (1, "one\n")


def test_a_python_without_aiohttp_prints_nothing_and_leaves_the_log_to_the_cli():
    assert follow(["one\n"], options=["-S"]) == (NEEDS_CLI, "")


@pytest.mark.parametrize("env", [{"RAY_AUTH_TOKEN_PATH": "/token"}, TOKEN | {"RAY_ADDRESS": "https://gateway"}])
def test_so_does_one_with_settings_that_only_the_cli_reads(env):
    assert follow(["one\n"], env=env) == (NEEDS_CLI, "")
