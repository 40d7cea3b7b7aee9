"""A real ``pllkit review`` in a process of its own, on made-up tickets."""

import json
import shlex
import subprocess
import sys
import urllib.error
import urllib.request

import pandas as pd
import pytest

from pllkit.cli import main

CLASSES = ["billing", "delivery", "login"]
# A shell's background job ignores Ctrl-C, and hands that down to its children.
_PROGRAM = """
import signal, sys
from pllkit.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Review:
    def __init__(self, flags):
        command = [sys.executable, "-c", _PROGRAM, "review", *shlex.split(flags), "--no-browser", "--quiet"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        printed = ""
        for line in self.process.stdout:
            printed += line
            if line.startswith("http://127.0.0.1:"):
                self.address = line.strip()
                return
        pytest.fail(printed)

    def fetch(self, address, body=None, **headers):
        """The status and the bytes of a reply."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(address, data, {"Content-Type": "application/json", **headers})
        try:
            with _DIRECT.open(request, timeout=200) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, action, body=None):
        return json.loads(self.fetch(self.address + action, body)[1])

    def answer(self, truth, count):
        """Answer the next rows, and return the questions."""
        questions = []
        for _ in range(count):
            questions.append(question := self.call("state")["question"])
            assert "problem" not in self.call("answer", {"row": question["row"], "answer": truth[question["row"]]})
        return questions

    def printed(self):
        """What the command says until it ends, which it must do well."""
        out = self.process.communicate(timeout=200)[0]
        assert self.process.returncode == 0, out
        return out

    def finish(self):
        self.call("finish", {})
        return self.printed()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    started = []

    def start(flags):
        started.append(Review(flags))
        return started[-1]

    yield start
    for review in started:
        if review.process.returncode is None:
            review.kill()


@pytest.fixture
def run(capsys):
    """Run a command in this process, and return its status and all that it printed."""
    return lambda line: (main(shlex.split(line)), "".join(capsys.readouterr()))


@pytest.fixture
def truth():
    return [CLASSES[row % 3] for row in range(90)]


@pytest.fixture
def votes(truth):
    """``votes.csv`` has one row a vote. It needs no features, and so starts quickly."""
    rows = [
        {"task": f"t{row}", "body": f"ticket {row}", "worker": worker, "label": truth[row - (row % period == 0)]}
        for row in range(len(truth))
        for worker, period in (("ana", 7), ("bo", 5), ("cy", 4))
    ]
    pd.DataFrame(rows).to_csv("votes.csv", index=False)
    return pd.DataFrame(rows)
