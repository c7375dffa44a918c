"""The double of the control plane is one that E2B's own SDK accepts."""

from pathlib import Path

from harness import run
from harness.support import require_sdk


def test_the_sdk_accepts_the_double(clouds, environment):
    cloud = clouds("current")
    script = Path(__file__).with_name("cloud_client.mjs")
    assert run(require_sdk(), script, env={**environment, **cloud.env}).stdout == "accepted\n"
    assert cloud.seen("POST", "/v2/sandboxes") and cloud.proxy.requests
