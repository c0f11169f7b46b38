"""How the submitter copies a job's log, with a stand-in for Ray's SDK. tests/local/test_ray.py has the real one."""

import os
import subprocess
import sys

from rayop.kinds.job.submitter.program import FOLLOW_LOG_PROGRAM, MAX_LOG_CHARS_TO_FETCH, NO_SDK

SDK = """
import asyncio, types
class JobSubmissionClient:
    def __init__(self, address):
        pass
    def get_job_info(self, job):
        status = types.SimpleNamespace(value="FAILED", is_terminal=lambda: True)
        return types.SimpleNamespace(status=status, message="why")
    def get_job_logs(self, job):
        return {whole}
    async def tail_job_logs(self, job):
        yield {first}
        await asyncio.sleep({pause})
        yield {second}
"""
ENDING = "Job 'id' failed: why\n"


def follow(folder, sdk):
    (folder / "ray").mkdir()
    (folder / "ray/__init__.py").touch()
    (folder / "ray/job_submission.py").write_text(sdk)
    command = [sys.executable, "-c", FOLLOW_LOG_PROGRAM, "http://head:8265", "id"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True, timeout=60
    )
    return done.returncode, done.stdout


def test_the_rest_of_an_ended_jobs_log_is_fetched_without_waiting_for_the_stream(tmp_path):
    sdk = SDK.format(whole=repr("one\ntwo\n"), first=repr("one\nt"), pause=3600, second=repr("never"))
    assert follow(tmp_path, sdk) == (0, "one\ntwo\n" + ENDING)


def test_a_long_log_is_left_to_the_stream(tmp_path):
    first = f"'x' * {MAX_LOG_CHARS_TO_FETCH}"
    sdk = SDK.format(whole=f"{first} + 'fetched'", first=first, pause=1.5, second=repr("streamed\n"))
    assert follow(tmp_path, sdk) == (0, "x" * MAX_LOG_CHARS_TO_FETCH + "streamed\n" + ENDING)


def test_a_fetched_log_that_does_not_begin_with_what_was_streamed_is_not_used(tmp_path):
    sdk = SDK.format(whole=repr("rotated\n"), first=repr("one\n"), pause=1.5, second=repr("two\n"))
    assert follow(tmp_path, sdk) == (0, "one\ntwo\n" + ENDING)


def test_a_broken_stream_fails_the_submitter_so_that_its_job_tries_again(tmp_path):
    sdk = SDK.format(whole="''", first=repr("one\n"), pause=0, second="1 / 0")
    assert follow(tmp_path, sdk) == (1, "one\n")


def test_a_python_without_the_sdk_prints_nothing_and_says_so_by_its_exit_code(tmp_path):
    assert follow(tmp_path, "raise ImportError") == (NO_SDK, "")
