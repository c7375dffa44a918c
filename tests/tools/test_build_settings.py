"""Where a build's settings come from: e2b.toml, flags and credentials. And dry runs."""

import base64
import json
import re

import pytest

from harness import E2BCTL, run
from harness.web import Reply

TOML = """\
# This is a config for E2B sandbox template.
team_id = "460355b3"
dockerfile = "agent.Dockerfile"
template_name = "app"
start_cmd = "node -e \\"require('http').createServer().listen(3000)\\""
ready_cmd = 'curl -f localhost:3000'
cpu_count = 4
memory_mb = 4_096
template_id = "rki5dems9wqfm4r03t7g"
"""
START = "node -e \"require('http').createServer().listen(3000)\""
PASSWORD = "correct horse $battery"
ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"


def settings_of(made):
    started = (made.started.get(key) for key in ("fromImage", "startCmd", "readyCmd"))
    return (*started, made.ordered.get("cpuCount"), made.ordered.get("memoryMB"))


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_e2b_toml_gives_the_settings(build, builder, context, encoding, newline):
    (context / "e2b.toml").write_text(TOML, encoding, newline=newline)
    (context / "agent.Dockerfile").write_text("FROM node:22\nCMD old\n")

    assert build().stdout.splitlines()[:9] == [
        f"Context: {context}",
        "Settings: e2b.toml",
        "Dockerfile: agent.Dockerfile (from e2b.toml)",
        "Image: node:22",
        f"Start command: {START} (from e2b.toml)",
        "Ready command: curl -f localhost:3000 (from e2b.toml)",
        "CPUs: 4 (from e2b.toml)",
        "Memory: 4096 MiB (from e2b.toml)",
        "note: the start command runs as user: if it needs root, put sudo before it",
    ]
    assert settings_of(builder.builds[0]) == ("node:22", START, "curl -f localhost:3000", 4, 4096)


def test_flags_override_e2b_toml(build, builder, context):
    (context / "e2b.toml").write_text(TOML)
    (context / "small.toml").write_text("memory_mb = 256\ntemplate_name = 'small'")

    assert "CPUs: 1\n" in build("-f", "Dockerfile", "--cpus=1", "--start-cmd=mine").stdout
    assert "small.toml names the template small" in build("--config=small.toml").stdout
    build("--config=none")
    assert [settings_of(made) for made in builder.builds] == [
        ("debian:12", "mine", "curl -f localhost:3000", 1, 4096),
        ("debian:12", None, None, None, 256),
        ("debian:12", None, None, None, None),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("\ndockerfile = 'gone'", "e2b.toml:2: cannot read gone"),
        ("dockerfile = '../Dockerfile'", "e2b.toml:1: ../Dockerfile leads out of the context"),
        ("dockerfile = '/Dockerfile'", "e2b.toml:1: /Dockerfile is absolute"),
        ("cpu_count\xa0=\xa04\xa0\nmemory_mb = ''", "e2b.toml:2: memory_mb must be a whole number"),
        ("[template]", "e2b.toml:1: tables are not read"),
    ],
)
def test_a_bad_e2b_toml_is_named_before_any_request(build, builder, context, text, cause):
    (context / "e2b.toml").write_text(text)
    assert cause in build(check=False).stderr and not builder.cloud.requests


def test_an_e2b_toml_beside_the_dockerfile_is_pointed_out(build, context):
    (context / "e2b").mkdir()
    (context / "e2b/e2b.toml").write_text("cpu_count = 4")
    (context / "e2b/Dockerfile").write_text("FROM a")
    assert "warning: e2b/e2b.toml is not read" in build("-f", "e2b/Dockerfile").stdout


def test_the_interpreters_image_wants_its_start_command(build, context):
    (context / "Dockerfile").write_text("FROM e2bdev/code-interpreter:latest\n")
    assert "--start-cmd /root/.jupyter/start-up.sh" in build().stdout
    (context / "e2b.toml").write_text("start_cmd = '/root/.jupyter/start-up.sh'")
    assert "warning" not in build().stdout


@pytest.mark.parametrize(
    "lines, start, user",
    [
        ("CMD serve", "", "user"),
        ("USER app\nCMD serve", "", None),
        ("USER app", "serve", "app"),
        ("USER 0", "serve", None),
        ("", "sudo serve", None),
    ],
)
def test_a_start_command_that_loses_root_is_noted(build, context, lines, start, user):
    (context / "Dockerfile").write_text(f"FROM a\n{lines}")
    (context / "e2b.toml").write_text(f"start_cmd = '{start}'")
    assert re.findall(r"start command runs as (\w+)", build().stdout) == ([user] if user else [])


def test_a_path_that_was_written_on_windows_is_found(build, builder, context):
    (context / "docker").mkdir()
    (context / "docker/agent").write_text("FROM agent")
    (context / "e2b.toml").write_text(r'dockerfile = ".\\docker\\agent"')
    assert "Image: agent\n" in build().stdout


def docker_config(*hosts):
    auth = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    others = {"other.example": {"auth": base64.b64encode(b"not:this").decode()}}
    return json.dumps({"auths": {**others, **{host: {"auth": auth} for host in hosts}}}, indent=2)


LOGIN = {"type": "registry", "username": "me", "password": PASSWORD}
VARIABLES = {"E2BFS_REGISTRY_USERNAME": "me", "E2BFS_REGISTRY_PASSWORD": PASSWORD}
GOOGLE = {"type": "service_account", "private_key": f"-----BEGIN-----\n{PASSWORD}\n"}


@pytest.mark.parametrize(
    "image, source, wanted",
    [
        ("ghcr.io/me/base", VARIABLES, LOGIN),
        ("ghcr.io/me/base", {**VARIABLES, "E2BFS_REGISTRY": "ghcr.io"}, LOGIN),
        ("debian", {**VARIABLES, "E2BFS_REGISTRY": "ghcr.io"}, None),
        ("host:5000/base:1", docker_config("host:5000"), LOGIN),
        ("me/base", docker_config("https://index.docker.io/v1/"), LOGIN),
        ("me/base", "".join(f"{key}='{value}'\r\n" for key, value in VARIABLES.items()), LOGIN),
        (
            f"{ECR}/base",
            {
                "E2BFS_REGISTRY_AWS_ACCESS_KEY_ID": "id",
                "E2BFS_REGISTRY_AWS_SECRET_ACCESS_KEY": PASSWORD,
            },
            {
                "type": "aws",
                "awsAccessKeyId": "id",
                "awsSecretAccessKey": PASSWORD,
                "awsRegion": "eu-west-1",
            },
        ),
        (
            "us-docker.pkg.dev/project/base",
            json.dumps(GOOGLE),
            {"type": "gcp", "serviceAccountJson": json.dumps(GOOGLE, separators=(",", ":"))},
        ),
    ],
)
def test_credentials_reach_the_server_and_no_log(
    build, builder, context, tmp_path, image, source, wanted
):
    (context / "Dockerfile").write_text(f"FROM {image}\n")
    if wanted:
        builder.log = [{"level": "error", "message": f"cannot log in: {json.dumps(wanted)}"}]
        builder.failure = {"message": f"{PASSWORD} is wrong, and so is {PASSWORD[:13]}"}

    if isinstance(source, dict):
        done = build(variables=source, check=False)
    else:
        (tmp_path / "login").write_text(source)
        done = build("--registry-auth=login", cwd=tmp_path, check=False)
    assert builder.builds[0].started.get("fromImageRegistry") == wanted
    assert ("Credentials for" in done.stdout) == bool(wanted)
    assert "horse" not in done.stdout + done.stderr


def test_a_refusal_that_quotes_the_password_does_not_show_it(build, builder):
    builder.cloud.inject("POST", "/v2/templates/.*", Reply(400, {"message": f"bad {PASSWORD}"}))
    assert "(bad [secret])" in build(variables=VARIABLES, check=False).stderr


@pytest.mark.parametrize(
    "text, cause",
    [
        (PASSWORD, "is neither JSON nor lines of KEY=VALUE"),
        ("{" + PASSWORD, "is not valid JSON"),
        (f"E2BFS_REGISTRY_PASSWORD={PASSWORD}", "but not E2BFS_REGISTRY_USERNAME"),
        (f"PASSWORD={PASSWORD}", "has no credentials for docker.io"),
        (docker_config("ghcr.io"), "has no password for docker.io"),
        (json.dumps(GOOGLE), "is a key for Google, but the image is at docker.io"),
        (docker_config("docker.io"), "Dockerfile:2: this would copy the registry's credentials"),
        (None, "registry_auth names no file"),
    ],
)
def test_bad_credentials_are_named_but_not_shown(build, builder, context, text, cause):
    (context / "login").write_text(text or "")
    done = build("--registry-auth", context / "login" if text else f"me:{PASSWORD}", check=False)
    assert cause in done.stderr and "horse" not in done.stdout + done.stderr
    assert not builder.cloud.requests


def test_a_dry_run_needs_no_key_and_shows_what_a_build_sends(build, builder, context, environment):
    (context / "src").mkdir()
    (context / "src/two\nlines").write_bytes(bytes(2048))
    (context / "src/link").symlink_to("nowhere")
    (context / "Dockerfile").write_text("FROM a\nENV A='b c'\nCOPY --chmod=600 src /app\nRUN make")

    lines = run(E2BCTL, "build", "--dry-run", "app", context, env=environment).stdout.splitlines()
    build("--dry-run")
    assert not builder.cloud.requests

    build()
    (files_hash,) = builder.builds[0].hashes
    packed = builder.store.size(builder.key(files_hash))
    assert [line.strip() for line in lines[lines.index("Steps:") + 3:]] == [
        "3  ENV A='b c'",
        "4  COPY --chmod=0600 src /app",
        "src/link -> nowhere",
        r"2.0 KiB  src/two\x0alines",
        f"2 files, 2.0 KiB; packed, {packed} B; hash {files_hash[:12]}",
        "5  RUN make",
        "6  USER user",
        "7  WORKDIR /home/user",
        "This was a dry run: nothing was sent",
    ]
