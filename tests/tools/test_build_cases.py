"""Small projects as people write them, for which E2B's SDK builds something else or nothing."""

import shutil

import pytest

from harness import REPO
from harness.image import Image

CASES = REPO / "tests/data/template-cases"


@pytest.fixture
def context(request, tmp_path):
    """A copy of the case after which the test is named."""
    name = request.node.name.removeprefix("test_").replace("_", "-")
    return shutil.copytree(CASES / name, tmp_path / "context")


@pytest.fixture
def log(build):
    return build().stdout


@pytest.fixture
def started(log, builder):
    return builder.builds[0].started


@pytest.fixture
def image(log, builder, tmp_path):
    return Image(builder, tmp_path / "image")


@pytest.fixture
def refusal(build, builder):
    done = build(check=False)
    assert done.returncode == 1 and not builder.cloud.requests
    return done.stderr


def test_every_case_has_a_test():
    assert all(f"test_{case.name.replace('-', '_')}" in globals() for case in CASES.iterdir())


def test_add_url(refusal):
    assert "Dockerfile:2: E2B cannot fetch example.com/setup.sh: use RUN curl" in refusal


def test_arg_before_from(started):
    assert started["fromImage"] == "debian:12"


def test_arg_platform(image):
    assert image.env == {"TARGETARCH": "amd64"}


def test_env_earlier_variable(image):
    assert image.env["PATH"].startswith("/opt/tools/bin:/")


def test_env_literal_dollar(image):
    assert image.env == {"PRICE": "$5 each", "HINT": "$HOME"}


def test_interpreter_no_start(log):
    (warning,) = [line for line in log.splitlines() if line.startswith("warning: ")]
    assert "--start-cmd /root/.jupyter/start-up.sh" in warning


def test_named_dockerignore(image, context):
    assert (context / ".env").exists()
    assert image.files("/srv").keys() == {
        "main.txt", "e2b.Dockerfile", "e2b.Dockerfile.dockerignore"
    }


def test_optional_wildcard(image, log):
    assert image.files("/srv") == {"list.txt": "hi\n"}
    assert "note: Dockerfile:2: list.lock* matches nothing" in log


def test_run_bind_mount(refusal):
    assert "Dockerfile:2: E2B has no bind mounts: COPY wanted.txt first" in refusal


def test_toml_ignored(started, builder):
    assert started["startCmd"] == "node -e \"require('http').createServer().listen(3000)\""
    assert builder.builds[0].ordered == {"name": "app", "cpuCount": 4, "memoryMB": 4096}


def test_toml_other_dockerfile(started, log):
    assert started["fromImage"] == "python:3.12-slim"
    assert "Dockerfile: agent.Dockerfile (from e2b.toml)\n" in log


def test_two_stages(started, image):
    assert started["fromImage"] == "debian:12"
    assert [(image.root / name).read_text() for name in ("one", "two")] == ["one\n", "two\n"]


def test_user_group(image):
    assert image.ids() == "1000:1000"


def test_variable_in_path(image):
    assert image.workdir == "/srv/app" and image.files("/srv") == {"app/note.txt": "hi\n"}
