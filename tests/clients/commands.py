"""Millrace's own subcommands, and its HTTP pages."""

import json
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

from clients import TIMEOUT
from harness.broker import ROOT

MILLRACE = ROOT / "target/debug/millrace"
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def words(line, at):
    return [MILLRACE, *line.split(), *(["--bootstrap-server", at.address] if at else [])]


def command(line, at=None, *more, status=0, text="", **options):
    """Runs a subcommand against a broker or a cluster. Returns the finished process."""
    done = subprocess.run(
        [*words(line, at), *more], input=text, capture_output=True, text=True, timeout=TIMEOUT, **options
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def as_json(line, at=None, *more, **options):
    return json.loads(command(f"{line} --json", at, *more, **options).stdout)


def json_lines(line, at, **options):
    return [json.loads(each) for each in command(f"{line} --json", at, **options).stdout.splitlines()]


class Background:
    """A subcommand whose standard error is followed while it runs."""

    def __init__(self, process):
        self.process = process

    def await_line(self, text):
        said = []
        while text not in (line := self.process.stderr.readline()):
            said.append(line)
            assert line, f"it ended without saying {text!r}:\n{''.join(said)}"
        return line

    def finish(self, status=0):
        output, errors = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == status, errors
        return output


@contextmanager
def background(line, at):
    """It is ended by SIGALRM if it takes too long, so that no wait for a line is for ever."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        words(line, at), text=True, preexec_fn=lambda: signal.alarm(TIMEOUT), **pipes
    ) as process:
        try:
            yield Background(process)
        finally:
            process.kill()


def get(address, path):
    """The status and the body, or nothing if the server is not there yet."""
    try:
        with NO_PROXY.open(f"http://{address}{path}", timeout=TIMEOUT) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as response:
        return response.code, response.read().decode()
    except OSError:
        return None, ""
