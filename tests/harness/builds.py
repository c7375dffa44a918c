"""The template half of the control plane's double, and the stores that take its archives.

    def test_a_build(builder, environment):
        run(E2BCTL, "build", "app", context, env={**environment, **builder.env})
        assert builder.builds[0].started["fromImage"] == "debian:12"

`builder` has a strict store of its own, which can be made to misbehave. `minio_builder` has MinIO,
which checks a presigned PUT as S3 does.
"""

import hashlib
import hmac
import io
import re
import secrets
import shutil
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pytest

from .cloud import Cloud
from .support import free_port, require_program, wait_until
from .web import Exchange, Refusal, Reply, Request, WebServer

PAGE = 100
BUILD = r"/templates/(\w+)/builds/([\w-]+)"
REGISTRY_FIELDS = {
    "registry": {"username", "password"},
    "aws": {"awsAccessKeyId", "awsSecretAccessKey", "awsRegion"},
    "gcp": {"serviceAccountJson"},
}


class Store(Protocol):
    def link(self, key: str, seconds: int) -> dict[str, Any]:
        """The url, and perhaps the headers, for a PUT."""

    def size(self, key: str) -> int | None:
        """None if there is no such object."""

    def open(self, key: str) -> Any:
        """The object, as a file."""


def xml_error(status: int, code: str, detail: str = "") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{detail}</Message></Error>".encode())


class StrictStore:
    """Keeps objects in memory, and has the rules of S3, GCS and Azure all at once.

    on_piece(key, received) runs as a body arrives. It may wait, or raise OSError to hang up.
    """

    def __init__(self) -> None:
        self.size_limit = 5 << 30
        self.failures: list[Reply] = []  # For the next PUTs, once their bodies are in.
        self.on_piece: Callable[[str, int], Any] = lambda key, received: None

        self.objects: dict[str, bytes] = {}
        self.requests: list[Request] = []
        self.signatures: dict[str, float] = {}  # With the end of each.
        self._server = WebServer(self._handle)

    def stop(self) -> None:
        self._server.stop()

    def link(self, key: str, seconds: int) -> dict[str, Any]:
        signature = secrets.token_hex(16)
        self.signatures[signature] = time.time() + seconds
        url = f"{self._server.url}/{key}?signature={signature}"
        return {"url": url, "headers": {"x-ms-blob-type": "BlockBlob"}}

    def size(self, key: str) -> int | None:
        return len(self.objects[key]) if key in self.objects else None

    def open(self, key: str) -> Any:
        return io.BytesIO(self.objects[key])

    def _refusal(self, request: Request) -> Reply | None:
        headers = request.headers
        if "transfer-encoding" in headers or "content-length" not in headers:
            return xml_error(501, "NotImplemented")
        if {"content-type", "content-md5", "authorization"} & headers.keys():
            return xml_error(403, "SignatureDoesNotMatch", request.target)
        if self.signatures.get(request.query.get("signature", ""), 0) < time.time():
            return xml_error(403, "AccessDenied", request.target)
        if headers.get("x-ms-blob-type") != "BlockBlob":
            return xml_error(400, "MissingRequiredHeader")
        if int(headers["content-length"]) > self.size_limit:
            return xml_error(400, "EntityTooLarge")
        return None

    def _handle(self, exchange: Exchange, request: Request) -> None:
        self.requests.append(request)
        key, body = request.path[1:], bytearray()
        for piece in exchange.body_pieces():
            body += piece
            self.on_piece(key, len(body))
        reply = self._refusal(request) or (self.failures and self.failures.pop(0)) or Reply(200)
        if reply.status == 200:
            self.objects[key] = bytes(body)
        request.status = reply.status
        exchange.answer(reply)


class Minio:
    """A MinIO server with one bucket. Links are signed here, with AWS's signature version 4."""

    def __init__(self, program: str, root: Path) -> None:
        self._host = f"127.0.0.1:{free_port()}"
        self._secret = secrets.token_hex(16)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        env = {
            "HOME": str(root),
            "MINIO_ROOT_USER": "tester",
            "MINIO_ROOT_PASSWORD": self._secret,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [program, "server", "--quiet", "--address", self._host, str(root / "data")]
        self._process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)

    def make_bucket(self) -> bool:
        """False until the server is ready."""
        try:
            self._request("PUT", "").close()
        except OSError:
            return False
        return True

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def link(self, key: str, seconds: int) -> dict[str, Any]:
        return {"url": self._sign("PUT", key, seconds)}

    def size(self, key: str) -> int | None:
        try:
            with self._request("HEAD", key) as reply:
                return int(reply.headers["Content-Length"])
        except urllib.error.HTTPError:
            return None

    def open(self, key: str) -> Any:
        return self._request("GET", key)

    def _request(self, method: str, key: str) -> Any:
        return self._opener.open(urllib.request.Request(self._sign(method, key, 60), method=method))

    def _sign(self, method: str, key: str, seconds: int) -> str:
        """With no seconds, the link has already expired."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - (0 if seconds else 10)))
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        path = f"/contexts/{key}".rstrip("/")
        query = urllib.parse.urlencode(
            {
                "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
                "X-Amz-Credential": f"tester/{scope}",
                "X-Amz-Date": now,
                "X-Amz-Expires": seconds or 1,
                "X-Amz-SignedHeaders": "host",
            }
        )
        request = f"{method}\n{path}\n{query}\nhost:{self._host}\n\nhost\nUNSIGNED-PAYLOAD"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = f"AWS4{self._secret}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        return f"http://{self._host}{path}?{query}&X-Amz-Signature={signature.hex()}"


@contextmanager
def running_minio(root: Path) -> Iterator[Minio]:
    store = Minio(require_program("minio"), root)
    try:
        wait_until(store.make_bucket, "MinIO", timeout=40, interval=0.1)
        yield store
    finally:
        store.stop()


@dataclass
class Build:
    template_id: str
    ordered: dict[str, Any]  # The bodies of the requests that made and started it.
    started: dict[str, Any] | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    expired: bool = False

    @property
    def hashes(self) -> list[str]:
        steps = (self.started or {}).get("steps", [])
        return [step["filesHash"] for step in steps if step["type"] == "COPY"]


class Builder:
    """Adds the routes for builds to a Cloud. Nothing is really built.

    A build shows `log` while it runs, and ends once `may_end` is set, with `failure` if there is
    one. The attributes set before the first blank line of __init__ are for a test to change.
    """

    def __init__(self, cloud: Cloud, store: Store) -> None:
        self.log: list[dict[str, str]] = [{"level": "info", "message": "Building"}]
        self.failure: dict[str, str] | None = None
        self.may_end = threading.Event()
        self.link_lives: list[int] = []  # Seconds for the next links; after those, half an hour.
        self.status_errors = 0  # So many requests for a status get a 500.
        self.in_use: set[str] = set()  # Names of templates that have sandboxes.

        self.cloud = cloud
        self.store = store
        self.env = cloud.env
        self.builds: list[Build] = []
        self.templates: dict[str, dict[str, Any]] = {}  # By name, as they are listed.
        self.tags: set[tuple[str, str]] = set()
        self._team = secrets.token_hex(4)
        self.may_end.set()
        cloud.route("POST", "/v3/templates", self._create)
        cloud.route("GET", r"/templates/\w+/files/([0-9a-f]{64})", self._link)
        cloud.route("POST", "/v2" + BUILD, self._start)
        cloud.route("GET", BUILD + "/status", self._status)
        cloud.route("GET", "/v2/templates", self._list)
        cloud.route("DELETE", "/templates/([^/]+)", self._delete)
        cloud.route("DELETE", "/templates/tags", self._untag)

    def add_template(self, name: str, **fields: Any) -> dict[str, Any]:
        self.templates[name] = {
            "templateID": "t" + hashlib.sha256(name.encode()).hexdigest()[:19],
            "names": [f"team/{name}"],
            "buildStatus": "ready",
            "cpuCount": 2,
            "memoryMB": 512,
            "diskSizeMB": 1024,
            "public": False,
            "updatedAt": "2026-01-01T00:00:00Z",
            **fields,
        }
        return self.templates[name]

    def key(self, files_hash: str) -> str:
        return f"{self._team}/{files_hash}.tar"

    def unpack(self, files_hash: str, directory: Path) -> Path:
        """As the real builder does, with GNU tar."""
        directory.mkdir(exist_ok=True)
        with subprocess.Popen(["tar", "-xzpC", directory], stdin=subprocess.PIPE) as tar:
            with self.store.open(self.key(files_hash)) as archive:
                shutil.copyfileobj(archive, tar.stdin)
        assert tar.returncode == 0, "tar refused the archive"
        return directory

    def _find(self, template_id: str, build_id: str) -> Build:
        for build in self.builds:
            if (build.template_id, build.id) == (template_id, build_id):
                return build
        raise Refusal(404, "build not found")

    def _create(self, request: Request) -> Reply:
        name = request.json["name"].partition(":")[0]
        if not re.fullmatch("[a-z0-9_-]+", name):
            raise Refusal(400, "invalid template name")
        build = Build(self.add_template(name)["templateID"], request.json)
        self.tags |= {(name, tag) for tag in request.json.get("tags", [])}
        self.builds.append(build)
        return Reply(202, {"templateID": build.template_id, "buildID": build.id})

    def _list(self, request: Request) -> Reply:
        start = int(request.query.get("nextToken", "=0").removeprefix("="))
        end = start + min(int(request.query.get("limit", PAGE)), PAGE)
        more = {"X-Next-Token": f"={end}"} if end < len(self.templates) else {}
        return Reply(200, list(self.templates.values())[start:end], more)

    def _name_of(self, wanted: str) -> str:
        for name, template in self.templates.items():
            if wanted in (name, template["templateID"], *template["names"]):
                return name
        raise Refusal(404, f"template '{wanted}' not found")

    def _delete(self, request: Request, wanted: str) -> Reply:
        """As on the real server, a tag counts for nothing here."""
        name = self._name_of(urllib.parse.unquote(wanted).partition(":")[0])
        if name in self.in_use:
            raise Refusal(400, "cannot delete template because there are running sandboxes using it")
        del self.templates[name]
        return Reply(204)

    def _untag(self, request: Request) -> Reply:
        if "default" in request.json["tags"]:
            raise Refusal(400, "cannot delete the default tag")
        self.tags -= {(self._name_of(request.json["name"]), tag) for tag in request.json["tags"]}
        return Reply(204)

    def _link(self, request: Request, files_hash: str) -> Reply:
        key = self.key(files_hash)
        link = self.store.link(key, self.link_lives.pop(0) if self.link_lives else 1800)
        return Reply(201, {"present": self.store.size(key) is not None, **link})

    def _start(self, request: Request, *ids: str) -> Reply:
        build = self._find(*ids)
        if build.started or build.expired:
            raise Refusal(400, "build is not in waiting state")
        login = request.json.get("fromImageRegistry")
        if login and login.keys() - {"type"} != REGISTRY_FIELDS.get(login["type"]):
            raise Refusal(400, f"invalid fromImageRegistry: {login}")
        build.started = request.json
        if any(self.store.size(self.key(files_hash)) is None for files_hash in build.hashes):
            self.failure = {"message": "an archive is missing"}
        return Reply(202)

    def _status(self, request: Request, *ids: str) -> Reply:
        build = self._find(*ids)
        if self.status_errors:
            self.status_errors -= 1
            raise Refusal(500, "error when getting the build")
        if not build.started:
            return Reply(200, {"status": "error" if build.expired else "waiting", "logEntries": []})
        ended = self.may_end.is_set()
        page = self.log[int(request.query.get("logsOffset", 0)):][:PAGE]
        body: dict[str, Any] = {
            "status": "building" if not ended else "error" if self.failure else "ready",
            "logEntries": [{"timestamp": "2026-01-01T00:00:00Z", **entry} for entry in page],
        }
        return Reply(200, {**body, "reason": self.failure} if ended and self.failure else body)


@pytest.fixture
def build_cloud(links: Any) -> Cloud:
    """A Cloud with no sandboxes, which outlives the test's mounts."""
    cloud = Cloud()
    links.callback(cloud.stop)
    return cloud


@pytest.fixture
def builder(build_cloud: Cloud, links: Any) -> Builder:
    store = StrictStore()
    links.callback(store.stop)
    return Builder(build_cloud, store)


@pytest.fixture
def minio_builder(build_cloud: Cloud, tmp_path_factory: Any) -> Iterator[Builder]:
    with running_minio(tmp_path_factory.mktemp("minio")) as store:
        yield Builder(build_cloud, store)
