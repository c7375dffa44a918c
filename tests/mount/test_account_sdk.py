"""e2bfs and e2bctl send the double what E2B's own SDK sends it."""

import re
from pathlib import Path

from harness import run
from harness.account import E2bctl
from harness.support import require_sdk


def start_cloud(clouds):
    cloud = clouds("current")
    cloud.volumes = {"data", "b"}
    return cloud


def essence(request, sandbox_id):
    body = request.json
    if body and "metadata" in body:
        body["metadata"].pop("e2bfs-creation", None)
        body = {key: value for key, value in body.items() if value != {}}
    return {
        "route": f"{request.method} {request.path}".replace(sandbox_id, "ID"),
        "query": {key: value.replace(sandbox_id, "ID") for key, value in request.query.items()},
        "body": body,
        "type": request.headers.get("content-type"),
        "has_idempotency_key": "idempotency-key" in request.headers,
        "status": request.status,
    }


def essences(cloud, sandbox_id):
    """Of the gets, with which e2bfs checks a state at any time, only the first counts."""
    all_of_them = [essence(request, sandbox_id) for request in cloud.requests]
    gets = [each for each in all_of_them if re.fullmatch(r"GET /sandboxes/\w+", each["route"])]
    return gets[:1] + [each for each in all_of_them if each not in gets]


def test_the_new_requests_agree_with_the_sdks(clouds, environment, mount, tmp_path):
    theirs, ours = start_cloud(clouds), start_cloud(clouds)
    script = Path(__file__).with_name("sdk_account.mjs")
    their_id, url = run(require_sdk(), script, env={**environment, **theirs.env}).stdout.split()

    (tmp_path / "env").write_text("A=1\nB=é\n")
    options = ["metadata=app=demo", "metadata=a b=c&d", f"env_file={tmp_path}/env", "no_internet"]
    options += ["private", "auto_resume", "volume=data:/data", "volume=b:/mnt//b/"]
    mount(*options, source="new", env=ours.env).unmount()
    (box,) = ours.sandboxes.values()
    box.metrics = [{}]

    e2bctl = E2bctl({**environment, **ours.env})
    assert e2bctl.run("url", "3000", box.id).stdout == url.replace(their_id, box.id) + "\n"
    e2bctl("list", "a b=c&d")
    e2bctl("metrics", box.id)
    e2bctl("snapshot", box.id)
    snapshot = e2bctl("snapshot", "--name=app", "--disk-only", box.id).strip()
    e2bctl("snapshot", "--list", box.id)
    e2bctl("fork", "--count=2", "--timeout=600", box.id)
    e2bctl("pause", box.id)
    e2bctl("resume", "--timeout=900", box.id)
    e2bctl("kill", box.id)
    mount(source=f"new:{snapshot}", env=ours.env).unmount()

    assert len(theirs.requests) == 12
    assert essences(ours, box.id) == essences(theirs, their_id)
