"""e2bctl build, against the control plane's double."""

import os
import pty
import resource
import subprocess
import threading
import time

import pytest

from harness import E2BCTL, run, wait_until
from harness.builds import xml_error
from harness.trees import MIB, describe, make_tree, random_bytes
from harness.web import Reply

START = r"/v2/templates/\w+/builds/.*"


def test_minio_stores_what_gnu_tar_unpacks_to_the_same_tree(
    build, minio_builder, context, tmp_path
):
    make_tree(context)
    (context / ("long-" * 40)).mkdir()
    (context / ("long-" * 40) / os.fsdecode(b"caf\xe9 \xf0\x9f\x98\x80")).write_text("odd name")
    (context / "text").write_text("a line that repeats\n" * 200_000)
    (context / "weights").write_bytes(random_bytes(3 * MIB))
    minio_builder.link_lives = [0]

    first = build(builder=minio_builder).stdout
    (files_hash,) = minio_builder.builds[0].hashes
    assert describe(minio_builder.unpack(files_hash, tmp_path / "out")) == describe(context)
    assert minio_builder.store.size(minio_builder.key(files_hash)) < 4.5 * MIB
    assert "403 AccessDenied; starting again" in first and "X-Amz" not in first
    assert "already on the server" in build(builder=minio_builder).stdout


def test_the_store_of_the_double_is_strict(builder):
    link = builder.store.link("key", 60)

    def put(*headers):
        options = [word for header in headers for word in ("-H", header)]
        command = ("curl", "-q", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}")
        blob = ("-H", "x-ms-blob-type: BlockBlob")
        return run(*command, *blob, *options, "-T", __file__, link["url"]).stdout

    assert put("Transfer-Encoding: chunked") == "501"
    assert put("Content-Type: application/gzip") == "403"
    assert put() == "200"


def test_options_reach_the_server(build, builder, context):
    (context / "other").write_text("FROM alpine\nCMD old\n")
    build("-f", "other", "--cpus=4", "--memory-mb", "2048", "--tags=a,b", "--no-cache")
    build("--start-cmd", "serve --port 80", "--ready-cmd", "test -e /up")

    first, second = builder.builds
    assert first.ordered == {"name": "app", "cpuCount": 4, "memoryMB": 2048, "tags": ["a", "b"]}
    assert (first.started["fromImage"], first.started["force"]) == ("alpine", True)
    assert (first.started["startCmd"], first.started["readyCmd"]) == ("old", "sleep 20")
    assert second.ordered == {"name": "app"}
    assert second.started["startCmd"] == "serve --port 80"
    assert second.started["readyCmd"] == "test -e /up"


def test_an_archive_is_sent_once(build, builder, context):
    (context / "e2b.Dockerfile").write_text("FROM a\nCOPY . /app\nRUN b\nCOPY . /app\n")
    build()
    build()
    assert len(builder.builds[1].hashes) == 2
    assert len(builder.store.requests) == 1


def test_a_failed_put_starts_again_with_a_fresh_link(build, builder, context, tmp_path):
    (context / "weights").write_bytes(random_bytes(2 * MIB))
    store = builder.store

    def hang_up_once(key, received):
        if len(store.requests) == 1 and received > MIB:
            raise ConnectionResetError

    store.on_piece = hang_up_once
    store.failures = [xml_error(500, "InternalError"), xml_error(400, "RequestTimeout")]
    done = build()

    assert len({request.target for request in store.requests}) == 4
    assert describe(builder.unpack(*builder.builds[0].hashes, tmp_path / "o")) == describe(context)
    assert not any(builder.cloud.key in str(request) for request in store.requests)
    assert "signature" not in done.stdout + done.stderr


def test_a_large_put_is_not_given_up_after_a_short_silence(build, builder, context):
    (context / "weights").write_bytes(random_bytes(9 * MIB))
    store = builder.store

    def commit_slowly(key, received):
        if received == int(store.requests[0].headers["content-length"]) and not store.requests[1:]:
            time.sleep(7)

    store.on_piece = commit_slowly
    assert "starting again" not in build().stdout


def test_links_that_stay_refused_end_the_build(build, builder):
    builder.link_lives = [-1] * 100
    done = build(check=False)
    assert done.returncode == 1 and "403 AccessDenied" in done.stderr
    assert "signature" not in done.stdout + done.stderr
    assert not builder.builds[0].started


def test_an_archive_over_the_limit_says_how_to_split_it(build, builder):
    builder.store.size_limit = 10
    done = build(check=False)
    assert "Dockerfile:2: " in done.stderr and "a COPY of its own" in done.stderr
    assert len(builder.store.requests) == 1


def test_archives_go_side_by_side(build, builder, context):
    (context / "Dockerfile").write_text("FROM a\nCOPY . /a\nCOPY . /b\nCOPY . /c\n")
    together = threading.Barrier(3)
    builder.store.on_piece = lambda key, received: together.wait(20)
    build()
    assert len(builder.store.requests) == len(builder.store.objects) == 3


@pytest.mark.parametrize(
    "before, after",
    [
        pytest.param(b"a" * 100, b"b" * 100, id="same size"),
        pytest.param(b"a" * 100, b"a" * 101, id="longer"),
        pytest.param(b"a" * MIB, b"a", id="shorter"),
        pytest.param(bytes(2 * MIB), random_bytes(2 * MIB), id="packs longer"),
    ],
)
def test_a_file_that_changes_after_hashing_is_never_stored(build, builder, context, before, after):
    file = context / "restless"
    file.write_bytes(before)
    hashed = file.stat()
    give_link = builder.store.link

    def change_then_give_link(*arguments):
        file.write_bytes(after)
        os.utime(file, ns=(hashed.st_atime_ns, hashed.st_mtime_ns))
        return give_link(*arguments)

    builder.store.link = change_then_give_link
    done = build(check=False)
    assert done.returncode == 1 and "restless changed" in done.stderr
    assert not builder.store.objects and not builder.builds[0].started


def test_every_page_of_a_failed_builds_log_is_shown(build, builder):
    builder.log = [{"level": "info", "message": f"line {n}"} for n in range(250)]
    builder.log.append({"level": "error", "message": "\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07"})
    builder.failure = {"message": "exit status 100", "step": "3"}
    done = build(check=False)

    wanted = [f"line {n}" for n in range(250)] + ["error: red", r"\x1b]0;title\x07"]
    assert done.stdout.splitlines()[-252:] == wanted
    assert done.returncode == 1 and "failed at step 3: exit status 100" in done.stderr


def test_a_long_reason_is_shown_to_its_end(build, builder):
    builder.failure = {"message": f"failed to run '{'apt-get && ' * 100}': exit status 100"}
    assert "exit status 100" in build(check=False).stdout


def test_a_start_whose_reply_is_lost_builds_once(build, builder):
    builder.cloud.inject("POST", START, None, after=True)
    build()
    assert len(builder.builds) == 1 and len(builder.cloud.seen("POST", START)) == 2


def test_a_start_that_gives_500_but_has_begun_is_followed(build, builder):
    builder.cloud.inject("POST", START, Reply(500), after=True)
    assert "Template app is ready" in build().stdout and len(builder.builds) == 1


def test_a_build_is_followed_through_server_errors(build, builder):
    builder.status_errors = 5
    assert "Template app is ready" in build().stdout and builder.status_errors == 0


def test_server_errors_before_the_start_are_waited_out(build, builder):
    builder.cloud.inject("POST", "/v3/templates", Reply(500), count=2)
    builder.cloud.inject("GET", r"/templates/\w+/files/.*", Reply(500), count=5)
    assert "Template app is ready" in build().stdout and len(builder.builds) == 1


@pytest.mark.parametrize("failing", ["status", "link", "store"])
def test_giving_up_names_e2bctls_own_option(build, builder, failing):
    if failing == "status":
        builder.status_errors = 1000
    elif failing == "link":
        builder.cloud.inject("GET", r"/templates/\w+/files/.*", Reply(503), count=1000)
    else:
        builder.store.failures = [xml_error(503, "SlowDown")] * 1000
    done = build("--outage=1", check=False)
    assert done.returncode == 1 and "no progress for 1 s (see --outage)" in done.stderr
    assert "-o outage" not in done.stdout + done.stderr


def test_a_build_that_expires_during_a_long_upload_is_requested_again(build, builder):
    builder.store.on_piece = lambda key, received: setattr(builder.builds[0], "expired", True)
    build()
    assert [bool(made.started) for made in builder.builds] == [False, True]
    assert len(builder.store.requests) == 1


def test_a_refused_start_gives_the_servers_reason(build, builder):
    builder.cloud.inject("POST", START, Reply(400, {"code": 400, "message": "no such image"}))
    assert "no such image" in build(check=False).stderr


@pytest.mark.parametrize(
    "line, cause",
    [
        ("COPY missing /", "the source missing is not in the context"),
        ("COPY secret /", "the source secret is excluded by .dockerignore"),
        ("COPY out/file /", "the source out/file leads out of the context"),
        ("COPY up/* /", "the source up/* leads out of the context"),
        ("COPY ../file /", "the source ../file is outside the context"),
        ("COPY {..,a}/file /", "the source {..,a}/file is not in the context"),
        ("COPY @(a|+(b)) /", "@(a|+(b)) has parentheses inside a group, which only E2B's SDK"),
        ("COPY {*,!(a)*} /", "!(a)* has a wildcard after !(...)"),
        ("COPY {*,a[[:digit:]]} /", "a[[:digit:]] has a class such as [:digit:]"),
        ("COPY {*,{A..c}} /", "{A..c} has a range that is not of numbers"),
        ("COPY missing/* /", "the source missing/* is not in the context"),
        ("COPY ['a', '/']", "the source [a, has a [ with no ]: a JSON array needs"),
        ("RUN --mount=type=bind,source=a,target=/a b", "E2B has no bind mounts: COPY a first"),
        ("ADD https://example.com/a /", "E2B cannot fetch example.com/a: use RUN curl"),
        ("COPPY a b", "'COPPY' is not an instruction"),
    ],
)
def test_bad_input_is_named_before_any_request(build, builder, context, tmp_path, line, cause):
    (tmp_path / "file").write_text("not of the context")
    (context / "out").symlink_to(tmp_path)
    (context / "up").symlink_to("..")
    (context / "secret").touch()
    (context / ".dockerignore").write_text("secret")
    (context / "Dockerfile").write_text(f"FROM a\n\n{line}\n")
    done = build(check=False)
    assert done.returncode == 1 and f"Dockerfile:3: {cause}" in done.stderr
    assert not builder.cloud.requests


def test_a_fifo_or_a_link_loop_does_not_hang_it(build, builder, context, tmp_path):
    os.mkfifo(context / "pipe")
    (context / "loop").symlink_to("loop")
    build()
    unpacked = builder.unpack(*builder.builds[0].hashes, tmp_path / "out")
    assert sorted(os.listdir(unpacked)) == ["Dockerfile", "loop"]
    assert "not a regular file" in build("-f", "pipe", check=False).stderr
    assert "Too many levels" in build("-f", "loop", check=False).stderr


def test_no_temporary_file_is_written(build, builder, context):
    (context / "weights").write_bytes(random_bytes(2 * MIB))
    (context / "text").write_text("".join(f"{n}\n" for n in range(300_000)))
    build(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert builder.store.objects


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(builder, context, environment):
    release = threading.Event()
    builder.store.on_piece = lambda key, received: release.wait(30)
    env = {**environment, **builder.env, "TERM": "xterm"}

    def output_of(ours, theirs, sign):
        release.clear()
        builder.store.objects.clear()
        seen = bytearray()
        with subprocess.Popen([E2BCTL, "build", "app", context], stdout=theirs, env=env) as child:
            wait_until(lambda: seen.extend(os.read(ours, 4096)) or sign in seen)
            release.set()
        os.close(ours)
        os.close(theirs)
        assert child.returncode == 0
        return seen

    assert b"Uploading  [" in output_of(*pty.openpty(), b"\r\x1b[KUploading")
    assert b"\r" not in output_of(*os.pipe(), b"Uploading: 100%")
