"""The sandbox says what its user may do, whatever the mode and the owner suggest."""

import errno
import os
import socket
import subprocess
from contextlib import ExitStack

import pytest

from harness import Guest, is_mounted, require, require_program, sh, wait_until
from harness.mounts import detach
from harness.servers import SPARE_ID
from harness.trees import describe, fails_with, make_tree

pytestmark = pytest.mark.also_writeback


@pytest.fixture
def guest(mode, server, private_server, tmp_path_factory):
    """In a sandbox whose root is another user."""
    if mode.external:
        return server.guest()
    require(os.geteuid() == 0, "only root can give a sandbox two users")
    home = tmp_path_factory.mktemp("home")
    os.chown(home, SPARE_ID, SPARE_ID)
    return private_server(home=home).guest()


def work_in(directory, tree):
    assert os.access(directory, os.R_OK | os.W_OK | os.X_OK)
    assert os.access(directory / "theirs", os.R_OK | os.W_OK)
    script = """cp -r "$1" .; echo more >>theirs; cat theirs; echo new >theirs
        mv theirs renamed; mkdir gone; rmdir gone; sync .; ls"""
    assert sh(script, tree, cwd=directory) == "old\nmore\nrenamed\ntree\n"


def test_an_acl_grants_and_denies(mount, guest, tmp_path):
    require_program("setfacl")
    Guest(guest.server, guest.dir, "root").sh(
        """mkdir -m 700 granted; mkdir -m 777 denied; echo old | tee granted/theirs >refused
        chmod 600 granted/theirs; chmod 666 refused
        setfacl -m u:user:rwx granted granted/theirs; setfacl -m u:user:- denied refused"""
    )
    work, tree = mount(server=guest.server).at(guest), make_tree(tmp_path / "tree")
    work_in(work / "granted", tree)
    assert guest.read("granted/renamed") == b"new\n"
    assert describe(guest, "granted/tree", times=False) == describe(tree, times=False)

    assert not os.access(work / "refused", os.R_OK) and not os.access(work / "denied", os.W_OK)
    for attempt in (
        (work / "refused").read_text,
        lambda: open(work / "refused", "a"),
        (work / "denied/new").touch,
        lambda: os.listdir(work / "denied"),
    ):
        with fails_with(errno.EACCES):
            attempt()


def test_chown_does_not_trust_the_cached_owner(mount, guest):
    root = Guest(guest.server, guest.dir, "root")
    root.sh("touch f; chown 0:0 f")
    work = mount("user=root,cache_timeout=3600,no_events", server=guest.server).at(guest)
    cached = (work / "f").stat()
    root.sh("chown user: f")
    os.chown(work / "f", cached.st_uid, cached.st_gid)
    sh("sync .", cwd=work)
    assert root.stat("f", "%u:%g") == "0:0"


@pytest.fixture
def volume(tmp_path_factory):
    """A home with a directory that looks closed to the user, on a network filesystem whose server
    grants everything. As on NFS, a rename there takes no flags."""
    sshfs, server = require_program("sshfs"), "/usr/lib/openssh/sftp-server"
    require(os.access(server, os.X_OK), "sftp-server is not installed")
    stored, home = tmp_path_factory.mktemp("stored"), tmp_path_factory.mktemp("home")
    (home / "volume").mkdir()
    (stored / "theirs").write_text("old\n")
    near, far = socket.socketpair()
    options = "passive,uid=4242,gid=4242,umask=077,dir_cache=no,attr_timeout=0"
    commands = {near: [sshfs, "-f", "-o", options, f":{stored}", home / "volume"], far: [server]}
    with ExitStack() as cleanup:
        for end, command in commands.items():
            with end:
                process = cleanup.enter_context(subprocess.Popen(command, stdin=end, stdout=end))
            cleanup.callback(process.kill)
        cleanup.callback(detach, home / "volume")
        wait_until(lambda: is_mounted(home / "volume"), "sshfs to mount")
        yield home


def test_a_volume_whose_server_grants_everything(volume, private_server, mount, tmp_path):
    inside = Guest(private_server(home=volume), "/home/user/volume")
    assert inside.stat(".", "%a %U") == "700 nobody"
    tree = make_tree(tmp_path / "tree")
    work_in(mount(server=inside.server).at(inside), tree)
    assert inside.sh("cat renamed") == "new\n"
    blob = "src/deep/er/blob"
    assert inside.run(f"cat tree/{blob}").stdout == (tree / blob).read_bytes()
