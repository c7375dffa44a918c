"""Replays exchanges recorded from E2B's envd. The file's "about" explains its format.

Every scenario runs. Left out are the two steps of "framing" that use the binary Protobuf codec,
which e2bfs does not use. "ownership" needs real accounts, so it runs only as root.
"""

import base64
import gzip
import itertools
import json
import os
import socket
from contextlib import ExitStack

import pytest

from harness import REPO, Guest, Sandbox, require
from harness.servers import on_a_small_disk
from wire import Exchange, frame

SCENARIOS = json.loads((REPO / "tests/data/envd-transcripts.json").read_text())["scenarios"]
# A reply has exactly those of these headers that the recording lists.
RECORDED_HEADERS = (
    "Content-Type",
    "Content-Encoding",
    "Connect-Content-Encoding",
    "Content-Range",
    "Accept-Ranges",
    "Last-Modified",
)
ANY = "{{any}}"
LEFT_OUT = (
    "binary request; errors stay JSON",
    "binary stream: printf hi, stdin false; the first frame holds the pid",
)


def merge_output(frames):
    """Joins adjacent output frames of one kind, as the recording does."""

    def data(entry):
        return entry.get("json", {}).get("event", {}).get("data", {})

    for kind, group in itertools.groupby(frames, lambda entry: list(data(entry))):
        group = list(group)
        if kind:
            whole = b"".join(base64.b64decode(data(entry)[kind[0]]) for entry in group)
            data(group[0])[kind[0]] = base64.b64encode(whole).decode()
        yield from group[:1] if kind else group


def encode_body(request):
    if "frames" in request:
        return b"".join(frame(encode_body(entry), entry["flags"]) for entry in request["frames"])
    if "json" in request:
        return json.dumps(request["json"]).encode()
    return request.get("text", "").encode()


class Replay:
    def __init__(self, server, cleanup):
        self.server = server
        self.cleanup = cleanup
        self.values = {"{{home}}": "/home/user", "/mnt/small": "/tmp"}
        self.held = {}

    def fill(self, value):
        """Replaces the placeholders whose values are known."""
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        if isinstance(value, str):
            if value in self.values:
                return self.values[value]
            for name, known in self.values.items():
                value = value.replace(name, str(known))
        return value

    def expect(self, recorded, actual):
        """The recorded value, with what is free to vary taken from the actual one."""
        if isinstance(recorded, dict) and isinstance(actual, dict):
            if "start" in actual and "pid" in actual["start"]:
                self.values["{{pid}}"] = actual["start"]["pid"]
            if "watcherId" in actual:
                self.values["{{watcher}}"] = actual["watcherId"]
            return {key: self.expect(item, actual.get(key)) for key, item in recorded.items()}
        if isinstance(recorded, list) and isinstance(actual, list):
            return list(map(self.expect, recorded, actual + [None] * len(recorded)))
        return actual if recorded == ANY and actual is not None else self.fill(recorded)

    def send(self, step):
        request = self.fill(step["request"])
        headers, body = request.get("headers", {}), encode_body(request)
        if headers.get("Content-Encoding") == "gzip":
            body = gzip.compress(body)
        exchange = Exchange(self.server, request["method"], request["path"], headers, body)
        if step.get("half_close"):
            exchange.socket.shutdown(socket.SHUT_WR)
        return self.cleanup.enter_context(exchange)

    def read_frames(self, exchange, count):
        frames = (
            {"flags": flags, "json": json.loads(payload)}
            for flags, payload in itertools.islice(exchange.frames(), count)
        )
        return list(merge_output(frames))

    def read(self, exchange, step):
        """The reply, in the form of the recording."""
        recorded, reply, actual = step["response"], exchange.reply, {}
        if "status" in recorded:
            actual["status"] = reply.status
            names = {*RECORDED_HEADERS, *recorded.get("headers", ())}
            if headers := {name: reply.headers[name] for name in names if name in reply.headers}:
                actual["headers"] = headers
        if "frames" in recorded:
            return {**actual, "frames": self.read_frames(exchange, step.get("count"))}
        body = reply.read()
        if reply.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if "json" in recorded:
            actual["json"] = json.loads(body)
        elif body:
            actual["text"] = body.decode()
        return actual

    def run(self, step):
        if "setup" in step:
            Guest(self.server).sh(self.fill(step["setup"]))
            return
        exchange = self.held.pop(step["resume"]) if "resume" in step else self.send(step)
        actual = self.read(exchange, step)
        if "depends on the image" in step.get("note", ""):
            step["response"]["frames"][1]["json"]["event"]["data"]["stderr"] = ANY
        assert actual == self.expect(step["response"], actual), step.get("note")
        if "hold" in step:
            self.held[step["hold"]] = exchange


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_replay(scenario, tmp_path):
    needs = scenario.get("needs", ())
    if "root" in needs:
        require(os.geteuid() == 0, "only a sandbox started by root has two real accounts")
    wrapper = on_a_small_disk(tmp_path / "scratch", 1 << 20) if "full-disk" in needs else ()
    server = Sandbox(tmp_path, wrapper=wrapper, token="test-token")
    with ExitStack() as cleanup:
        cleanup.callback(server.stop)
        replay = Replay(server.start(), cleanup)
        for step in scenario["steps"]:
            if step.get("note") not in LEFT_OUT:
                replay.run(step)
