"""A double of E2B's control plane, with a proxy in front of real e2bfs-sandbox processes.

    def test_a_pause(cloud, mount):
        box = cloud.add(seconds=60)
        mnt = mount(source=box.id, env=cloud.env)
        box.pause()

More routes: cloud.route("GET", r"/templates/(\\w+)/tags", lambda request, name: Reply(200, [])).
"""

import base64
import math
import re
import secrets
import select
import signal
import threading
import time
import urllib.parse
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import pytest

from .hosted import Hosted, Proxy
from .web import Exchange, Refusal, Reply, Request, WebServer

Handler = Callable[..., Reply]
SANDBOX = r"/sandboxes/([^/]+)"
# The answer of the load balancer in front of the API.
THROTTLED = Reply(429, b"<!doctype html><title>429</title>429 Too Many Requests")


@dataclass
class Fault:
    """Replaces the reply to the next `count` requests that match. None hangs up instead."""

    method: str
    pattern: str
    reply: Reply | None
    after: bool  # The request takes effect first.
    count: int


@dataclass
class Snapshot:
    source: Hosted
    backend: Callable[[], Any]


def page_of(request: Request, entries: list[Any], render: Callable[[Any], Any]) -> Reply:
    limit = int(request.query.get("limit", 100))
    if not 1 <= limit <= 100:
        raise Refusal(400, "limit must be between 1 and 100")
    start = int(base64.b64decode(request.query.get("nextToken", "MA==")))
    token = base64.b64encode(b"%d" % (start + limit)).decode()
    headers = {"X-Next-Token": token} if start + limit < len(entries) else {}
    return Reply(200, [render(entry) for entry in entries[start:][:limit]], headers)


def timestamp(when: float) -> str:
    return datetime.fromtimestamp(when, timezone.utc).isoformat().replace("+00:00", "Z")


class Cloud:
    """generation is "current", "older" (no v2 create or connect, no idempotency) or "dormice".

    backend() gives the Server behind a sandbox that the API creates. The attributes set before the
    first blank line of __init__ are the plan's rules, which a test may change.
    """

    def __init__(self, backend: Callable[[], Any] = lambda: None, generation: str = "current"):
        self.cap: float = 3600  # The longest run, in seconds.
        self.shortest_refresh: float = 15
        self.quota = math.inf  # Running sandboxes.
        self.rate_limit: int | None = None  # Requests a second, for each route.
        self.templates = {"base": "0.6.13"}  # With the version of each one's envd.
        self.clock_skew: float = 0
        self.answer_seconds: list[float] = []  # How long each of the next requests takes.
        self.pause_seconds: float = 0  # A client that hangs up meanwhile loses the sandbox.
        self.resume_seconds: float = 0  # One that hangs up meanwhile leaves it paused.
        self.copy_seconds: float = 0  # For a snapshot or a fork. As for a pause, it must wait.
        self.volumes: set[str] = set()
        self.store_is_down = False  # Get then knows only of pauses, and extensions fail.

        self.key = "e2b_" + secrets.token_hex(20)
        self.backend = backend
        # Given a Server, keeps its files as they are, and returns a backend that starts from them.
        self.freeze: Callable[[Any], Callable[[], Any]] = lambda server: self.backend
        self.snapshots: dict[str, Snapshot] = {}
        self.generation = generation
        self.dormice = generation == "dormice"
        self.sandboxes: dict[str, Hosted] = {}
        self.requests: list[Request] = []
        self._routes: list[tuple[str, str, Handler]] = []
        self._faults: list[Fault] = []
        self._windows: dict[tuple[str, str], tuple[float, int]] = {}
        self._answers: dict[str, Reply] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._serving = threading.local()
        self._add_routes()

        self._prefix = "/e2b/api" * self.dormice
        self.proxy = Proxy(self.sandboxes.get, "/e2b/envd" * self.dormice)
        self._servers = WebServer(self._handle), WebServer(self.proxy.handle)
        self.url = self._servers[0].url + self._prefix
        self.env = {
            "E2B_API_KEY": self.key,
            "E2B_API_URL": self.url,
            "E2B_DOMAIN": "localhost",
            "E2B_SANDBOX_URL": self._servers[1].url + self.proxy.prefix,
        }
        threading.Thread(target=self._expire, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        for server in self._servers:
            server.stop()
        for sandbox in self.sandboxes.values():
            sandbox.stalled = False
            sandbox.kill()
            sandbox.signal(signal.SIGCONT)

    def add(self, seconds: float = 300, **fields: Any) -> Hosted:
        """Makes a sandbox with these fields of Hosted, as another client would."""
        if "server" not in fields:
            fields["server"] = self.backend()
        name = str(uuid.uuid4()) if self.dormice else "i" + secrets.token_hex(10)
        sandbox = Hosted(fields.pop("id", name), time.time() + seconds, **fields)
        self.sandboxes[sandbox.id] = sandbox
        return sandbox

    def route(self, method: str, pattern: str, handler: Handler) -> None:
        """handler(request, *groups) answers requests that have the key, on any thread."""
        self._routes.insert(0, (method, pattern, handler))

    def inject(
        self, method: str, pattern: str, reply: Reply | None, after: bool = False, count: int = 1
    ) -> None:
        self._faults.append(Fault(method, pattern, reply, after, count))

    def seen(self, method: str, pattern: str) -> list[Request]:
        return [r for r in self.requests if r.method == method and re.fullmatch(pattern, r.path)]

    def _add_routes(self) -> None:
        self.route("POST", "/sandboxes", self._create)
        self.route("GET", "/v2/sandboxes", self._list)
        self.route("GET", SANDBOX, self._get)
        self.route("DELETE", SANDBOX, self._kill)
        self.route("POST", SANDBOX + "/connect", self._connect)
        self.route("POST", SANDBOX + "/timeout", self._set_timeout)
        self.route("POST", SANDBOX + "/pause", self._pause)
        self.route("GET", SANDBOX + "/metrics", self._metrics)
        if not self.dormice:
            self.route("POST", SANDBOX + "/refreshes", self._refresh)
            self.route("POST", SANDBOX + "/snapshots", self._snapshot)
            self.route("GET", "/snapshots", self._list_snapshots)
            self.route("POST", SANDBOX + "/fork", self._fork)
        if self.generation == "current":
            self.route("POST", "/v2/sandboxes", self._create)
            self.route("POST", "/v2" + SANDBOX + "/connect", self._connect)

    def _expire(self) -> None:
        while not self._stopped.wait(0.05):
            now = time.time()
            for sandbox in list(self.sandboxes.values()):
                if sandbox.end <= now and sandbox.state == "running":
                    sandbox.expire_if_due()

    def _handle(self, exchange: Exchange, request: Request) -> None:
        request.body = b"".join(exchange.body_pieces())
        routed = request.target.startswith(self._prefix + "/")
        request.target = request.target.removeprefix(self._prefix) if routed else "/elsewhere"
        self.requests.append(request)
        self._serving.connection = exchange.connection

        if self.answer_seconds:
            time.sleep(self.answer_seconds.pop(0))
        fault = self._take_fault(request)
        reply = self._dispatch(request) if not fault or fault.after else None
        reply = fault.reply if fault else reply
        if reply:
            request.status = reply.status
            date = exchange.date_time_string(int(time.time() + self.clock_skew))
            exchange.answer(Reply(reply.status, reply.body, {**reply.headers, "Date": date}))
        else:
            exchange.close_connection = True

    def _take_fault(self, request: Request) -> Fault | None:
        with self._lock:
            for fault in self._faults:
                if fault.count and fault.method == request.method:
                    if re.fullmatch(fault.pattern, request.path):
                        fault.count -= 1
                        return fault
        return None

    def _dispatch(self, request: Request) -> Reply:
        try:
            if request.headers.get("x-api-key") != self.key:
                raise Refusal(401, f"invalid API key {request.headers.get('x-api-key')}")
            for method, pattern, handler in self._routes:
                if method == request.method and (match := re.fullmatch(pattern, request.path)):
                    allowance = self._count(method, pattern)
                    reply = handler(request, *match.groups())
                    return Reply(reply.status, reply.body, {**allowance, **reply.headers})
            raise Refusal(404, f"route {request.method} {request.target} not found")
        except Refusal as refusal:
            return refusal.reply

    def _count(self, method: str, pattern: str) -> dict[str, str]:
        if self.rate_limit is None:
            return {}
        with self._lock:
            now = time.monotonic()
            reset, used = self._windows.get((method, pattern), (0, 0))
            reset, used = (reset, used + 1) if now < reset else (now + 1, 1)
            self._windows[method, pattern] = reset, used
        headers = {
            "RateLimit-Limit": str(self.rate_limit),
            "RateLimit-Remaining": str(max(self.rate_limit - used, 0)),
            "RateLimit-Reset": "1",
        }
        if used > self.rate_limit:
            raise Refusal(429, "rate limit exceeded", {**headers, "Retry-After": "1"})
        return headers

    def _client_waits(self, seconds: float) -> bool:
        """Works on a request for that long, unless its client hangs up first."""
        return not seconds or not select.select([self._serving.connection], [], [], seconds)[0]

    def _find(self, name: str, *states: str) -> Hosted:
        if not self.dormice and not re.fullmatch("[a-z0-9]+", name):
            raise Refusal(400, "Invalid sandbox ID")
        sandbox = self.sandboxes.get(name)
        if not sandbox or sandbox.state not in (states or ("running", "paused")):
            raise Refusal(404, f'sandbox "{name}" not found')
        return sandbox

    def _seconds(self, value: Any, limit: float) -> int:
        if type(value) is not int or value < self.dormice:
            raise Refusal(400, "the timeout must be a whole number of seconds")
        if value > limit:
            raise Refusal(400, f"Timeout cannot be greater than {limit} seconds")
        return value

    def _check_quota(self) -> None:
        if sum(sandbox.state == "running" for sandbox in self.sandboxes.values()) >= self.quota:
            raise Refusal(429, f"maximum number of concurrent sandboxes ({self.quota}) reached")

    def _extend(self, sandbox: Hosted, seconds: float) -> None:
        sandbox.end = max(sandbox.end, min(time.time() + seconds, sandbox.started + self.cap))

    def _summary(self, sandbox: Hosted) -> dict[str, Any]:
        return {
            "sandboxID": sandbox.id,
            "templateID": sandbox.template,
            **({"alias": sandbox.alias} if sandbox.alias else {}),
            "clientID": "double",
            "envdVersion": sandbox.envd_version,
        }

    def _session(self, sandbox: Hosted) -> dict[str, Any]:
        return {
            **self._summary(sandbox),
            "domain": sandbox.domain,
            "trafficAccessToken": sandbox.traffic_token,
            **({"envdAccessToken": sandbox.token} if sandbox.token else {}),
        }

    def _listed(self, sandbox: Hosted) -> dict[str, Any]:
        return {
            **self._summary(sandbox),
            "state": sandbox.state,
            "startedAt": timestamp(sandbox.started + self.clock_skew),
            "endAt": timestamp(sandbox.end + self.clock_skew),
            "metadata": sandbox.metadata,
            "cpuCount": 2,
            "memoryMB": 512,
            "diskSizeMB": 10240,
        }

    def _create(self, request: Request) -> Reply:
        body, v2 = request.json, request.path.startswith("/v2/")
        key = request.headers.get("idempotency-key", "") if v2 else ""
        if key in self._answers:
            return self._answers[key]
        snapshot = self.snapshots.get(body["templateID"])
        if not snapshot and body["templateID"] not in self.templates:
            raise Refusal(404, f"template '{body['templateID']}' not found")
        for volume in body.get("volumeMounts", []):
            if volume["name"] not in self.volumes:
                raise Refusal(400, f"invalid mounts:\n\t- volume '{volume['name']}' not found")
        self._check_quota()

        sandbox = self.add(
            self._seconds(body.get("timeout", min(300 if v2 else 15, int(self.cap))), self.cap),
            template=body["templateID"],
            server=snapshot.backend() if snapshot else self.backend(),
            envd_version=(
                snapshot.source.envd_version if snapshot else self.templates[body["templateID"]]
            ),
            metadata=body.get("metadata", {}),
            auto_pause=body.get("autoPause", False),
            auto_resume=body.get("autoResume", {}).get("enabled", False),
        )
        if not (v2 or self.dormice or body.get("secure")):
            sandbox.token = None
        if body.get("network", {}).get("allowPublicTraffic") is False and not self.dormice:
            sandbox.traffic_token = secrets.token_hex(16)
        reply = Reply(201, self._session(sandbox))
        if key:
            self._answers[key] = reply
        return reply

    def _connect(self, request: Request, name: str) -> Reply:
        sandbox = self._find(name)
        default = 300 if request.path.startswith("/v2/") else None
        seconds = self._seconds(request.json.get("timeout", default), self.cap)
        with sandbox.changing:
            paused = self._find(name).state == "paused"
            if paused:
                self._check_quota()
                if not self._client_waits(self.resume_seconds):
                    raise Refusal(500, "context canceled")
                sandbox.resume(seconds)
            self._extend(sandbox, seconds)
        return Reply(201 if paused else 200, self._session(sandbox))

    def _get(self, request: Request, name: str) -> Reply:
        sandbox = self._find(name)
        detail = self._listed(sandbox)
        if self.store_is_down and sandbox.state == "running":
            if not sandbox.last_pause:
                raise Refusal(404, f'sandbox "{name}" not found')
            started, ended = map(timestamp, sandbox.last_pause)
            detail.update(state="paused", startedAt=started, endAt=ended)
        if not self.dormice:
            detail["envdAccessToken"] = sandbox.token
            detail["network"] = {"allowPublicTraffic": not sandbox.traffic_token}
            detail["lifecycle"] = {
                "autoResume": sandbox.auto_resume,
                "onTimeout": "pause" if sandbox.auto_pause else "kill",
            }
        if sandbox.state == "running":
            detail["domain"] = sandbox.domain
        return Reply(200, detail)

    def _list(self, request: Request) -> Reply:
        query = request.query
        wanted = urllib.parse.parse_qsl(query.get("metadata", ""))
        if not self.dormice:  # Which undoes only two of the SDK's three encodings.
            wanted = [(urllib.parse.unquote(k), urllib.parse.unquote(v)) for k, v in wanted]
        found = [
            sandbox
            for sandbox in reversed(list(self.sandboxes.values()))
            if sandbox.state in query.get("state", "running,paused").split(",")
            and all(sandbox.metadata.get(key) == value for key, value in wanted)
        ]
        return page_of(request, found, self._listed)

    def _set_timeout(self, request: Request, name: str) -> Reply:
        sandbox = self._find(name, "running")
        seconds = self._seconds(request.json.get("timeout"), math.inf)
        sandbox.end = min(time.time() + seconds, sandbox.started + self.cap)
        return Reply(204)

    def _refresh(self, request: Request, name: str) -> Reply:
        if self.store_is_down:
            raise Refusal(500, "Error when setting sandbox timeout")
        sandbox = self._find(name, "running")
        seconds = self._seconds(request.json.get("duration", 0), 3600)
        self._extend(sandbox, max(seconds, self.shortest_refresh))
        return Reply(204)

    def _pause(self, request: Request, name: str) -> Reply:
        sandbox = self._find(name)
        with sandbox.changing:
            if sandbox.state == "paused":
                raise Refusal(409, "sandbox is already paused")
            if (wait := math.ceil(sandbox.pause_barred_until - time.time())) > 0:
                raise Refusal(429, "reached its pause rate limit", {"Retry-After": str(wait)})
            sandbox.pause()
            if not self._client_waits(self.pause_seconds):
                sandbox.kill()
                raise Refusal(500, "Error pausing sandbox")
        return Reply(204)

    def _checkpoint(self, sandbox: Hosted) -> Snapshot:
        """Stops the sandbox for a while, which cuts its streams. It keeps its state and its end."""
        with sandbox.changing:
            sandbox.stalled = True
            sandbox.cut_streams()
            snapshot = Snapshot(sandbox, self.freeze(sandbox.server))
            waited = self._client_waits(self.copy_seconds)
            sandbox.stalled = False
            if not waited:
                sandbox.kill()
                raise Refusal(500, "context canceled")
        return snapshot

    def _snapshot(self, request: Request, name: str) -> Reply:
        sandbox = self._find(name, "running")
        given = request.json.get("name")
        if given is not None and not re.fullmatch(r"[\w-]+(:[\w.-]+)?", given):
            raise Refusal(400, f"Invalid name: {given}")
        label = f"team/{given}" if given else secrets.token_hex(10)
        label += ":default" * (":" not in label)
        self.snapshots[label] = self._checkpoint(sandbox)
        return Reply(201, {"snapshotID": label, "names": [label] if given else []})

    def _list_snapshots(self, request: Request) -> Reply:
        source = request.query.get("sandboxID")
        found = [key for key, kept in self.snapshots.items() if source in (None, kept.source.id)]
        return page_of(request, found, lambda label: {"snapshotID": label, "names": []})

    def _fork(self, request: Request, name: str) -> Reply:
        sandbox, body = self._find(name), request.json or {}
        seconds = self._seconds(body.get("timeout", 15), self.cap)
        if body.get("count", 1) >= self.quota:
            raise Refusal(400, "Count must be lower than the number of concurrent sandboxes")
        if sandbox.state == "paused":
            raise Refusal(409, f"Sandbox '{name}' is paused and cannot be forked")

        snapshot = self._checkpoint(sandbox)
        inherited = ("template", "metadata", "envd_version", "auto_pause", "auto_resume")
        fields = {key: getattr(sandbox, key) for key in inherited}
        outcomes: list[dict[str, Any]] = []
        for _ in range(body.get("count", 1)):
            try:
                self._check_quota()
                fork = self.add(seconds, server=snapshot.backend(), **fields)
                outcomes.append({"sandbox": self._session(fork)})
            except Refusal as refusal:
                outcomes.append({"error": refusal.reply.body})
        return Reply(201, outcomes)

    def _metrics(self, request: Request, name: str) -> Reply:
        return Reply(200, self._find(name).metrics)

    def _kill(self, request: Request, name: str) -> Reply:
        self._find(name).kill()
        return Reply(204)


@pytest.fixture
def clouds(mode: Any, server: Any, links: Any) -> Any:
    """clouds(generation) starts a Cloud on the shared server. It outlives the test's mounts."""

    def start(generation: str = "dormice" if mode.dormice else "current") -> Cloud:
        made = Cloud(lambda: server, generation)
        links.callback(made.stop)
        return made

    return start


@pytest.fixture
def cloud(clouds: Any) -> Any:
    """A Cloud, which is Dormice's kind under --dialect=dormice."""
    return clouds()
