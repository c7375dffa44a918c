"""The sandboxes that tests can have with too few processes or inodes, or nowhere to execute."""

import pytest

from harness import wait_until
from harness.guest import as_form
from harness.servers import WRITABLE_PLACES
from wire import call, fetch, start

pytestmark = pytest.mark.also_old_envd

HOLD_EVERY_SLOT = """exec python3 -c '
import os, signal
reader, writer = os.pipe()
try:
    while os.fork():
        pass
    os.close(writer); os.read(reader, 1); os._exit(0)
except BlockingIOError:
    print("full", flush=True); signal.pause()'"""


def post(server, path, content):
    body, headers = as_form(content)
    return fetch(server, "POST", f"/files?path={path}", headers, body)


def test_with_every_process_slot_held(few_processes, mode):
    """Linux lets a server that is root start one process too many, which cannot fork."""
    server = few_processes(20)
    with start(server, HOLD_EVERY_SLOT) as hog:
        assert next(hog.output()) == b"full\n"
        assert start(server, "exec sh -c 'echo ran; (echo forked); :'").finish() == b"ran\n"

        with start(server, "read") as extra, start(server, ":") as refused:
            shell = "/bin/bash" if mode.old_envd else "/bin/sh"
            assert refused.error == {
                "code": "invalid_argument",
                "message": f"error starting process '/bin/bash -c :': fork/exec {shell}: "
                "resource temporarily unavailable",
            }
        assert post(server, "f", b"content")[0] == 200
        assert fetch(server, "GET", "/files?path=f") == (200, b"content")
        for stream in (hog, extra):
            call(server, "SendSignal", process={"pid": stream.pid}, signal="SIGNAL_SIGKILL")
    wait_until(lambda: start(server, "(echo forked); :").finish() == b"forked\n", "free slots")


def test_a_disk_with_no_inodes_left(small_disk, mode):
    server = small_disk(1 << 20, inodes=40)
    guest = server.guest()
    assert int(guest.sh("touch {1..40} || ls | wc -l")) < 40
    for path in (guest.path("new"), "/tmp/new"):
        assert post(server, path, b"x")[0] == (500 if mode.old_envd else 507)
    assert post(server, guest.path("1"), b"x")[0] == post(server, "/dev/shm/new", b"x")[0] == 200


def test_a_full_disk(small_disk, mode):
    server = small_disk(64 << 10)
    body, headers = as_form(bytes(100_000))
    assert fetch(server, "POST", "/files?path=f", headers, body)[0] == 507
    assert fetch(server, "GET", "/files?path=f")[0] == (404 if mode.old_envd else 200)
    headers["Transfer-Encoding"] = "chunked"
    status, _ = fetch(server, "POST", "/files?path=f", headers, body)
    assert status == (500 if mode.old_envd else 507)


@pytest.mark.parametrize("places", [(), ("/tmp", "/home/user")], ids=["all", "some"])
def test_places_that_run_nothing(noexec_server, places):
    guest = noexec_server(*places).guest("root")
    script = "for d in %s; do cp /bin/true $d; if $d/true; then echo $d; fi; done"
    allowed = guest.sh(script % " ".join(WRITABLE_PLACES)).split()
    assert allowed == (["/root", "/var/tmp", "/dev/shm"] if places else [])
