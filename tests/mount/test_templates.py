"""templates/, against the control plane's double. test_build.py covers the build itself."""

import errno
import os
import subprocess
import threading
from pathlib import Path

import pytest

from harness import run, sh, wait_until
from harness.trees import MIB, describe, fails_with, make_tree, random_bytes


@pytest.fixture
def mount_account(mount, builder):
    return lambda **options: mount(source="account", env=builder.env, **options)


@pytest.fixture
def job(mount_account):
    directory = mount_account().path / "templates/app"
    directory.mkdir()
    return directory


@pytest.fixture
def app(tmp_path):
    directory = make_tree(tmp_path / "app")
    (directory / "Dockerfile").write_text("FROM debian:12\nCOPY . /app\n")
    return directory


def read(job, name):
    return (job / name).read_text().rstrip("\n")


def build(job, settings=b""):
    (job / "build").write_bytes(settings)
    return int(read(job, "wait"))


def test_a_linked_context_is_built(job, app, builder, tmp_path):
    (job / "context").symlink_to(app)
    assert build(job, "\ufeffcpus=4 \r\ntags=v1,stable".encode("utf-16-le")) == 0

    (made,) = builder.builds
    assert made.ordered == {"name": "app", "cpuCount": 4, "tags": ["v1", "stable"]}
    assert describe(builder.unpack(*made.hashes, tmp_path / "out")) == describe(app)
    assert (read(job, "template_id"), read(job, "build_id")) == (made.template_id, made.id)
    assert (read(job, "status"), read(job, "error")) == ("exited", "")
    assert all(word in read(job, "log") for word in ("Hashing 9 files", "uploaded", "Building"))


def test_build_overrides_e2b_toml_and_gives_arguments(job, app, builder):
    (app / "e2b.toml").write_text("cpu_count = 2\nmemory_mb = 1_024\n")
    (app / "Dockerfile").write_text("ARG NAME TAG\nFROM $NAME:$TAG\n")
    (job / "context").symlink_to(app)
    settings = b"cpus=8\nbuild_arg=NAME=debian\nbuild_arg='TAG=13'\n"

    assert build(job, settings + b"dry_run=true") == 0 and not builder.builds
    assert "Image: debian:13" in read(job, "log") and "Steps:" in read(job, "log")
    assert build(job, settings) == 0
    assert builder.builds[0].ordered == {"name": "app", "cpuCount": 8, "memoryMB": 1024}
    assert builder.builds[0].started["fromImage"] == "debian:13"


def test_ln_replaces_the_link_to_a_context(job, app, builder, tmp_path):
    with fails_with(errno.EPERM):
        (job / "app").symlink_to(app)
    run("ln", "-sfn", tmp_path, job / "context")
    names = os.listdir(job)
    run("ln", "-sfn", app, job / "context")
    assert os.readlink(job / "context") == str(app) and os.listdir(job) == names

    (job / "next").symlink_to(tmp_path)
    for old, new in ("next", "build"), ("context", "other"), ("log", "context"):
        with fails_with(errno.EPERM):
            os.rename(job / old, job / new)

    builder.may_end.clear()
    (job / "build").write_text("")
    with fails_with(errno.EBUSY):
        os.rename(job / "next", job / "context")
    builder.may_end.set()
    assert read(job, "wait") == "0"
    run("rm", "-r", job)


def test_a_copied_context_outlasts_the_mount_and_hashes_as_a_link_does(mount_account, app, builder):
    os.link(app / "README", app / "hard")
    (app / "README").chmod(0o666)
    (app / "empty").chmod(0o2777)
    first = mount_account()
    templates = first.path / "templates"
    sh('mkdir copied linked; cp -a "$1" copied/context; ln -s "$1" linked/context', app,
       cwd=templates)
    first.unmount()

    templates = mount_account().path / "templates"
    assert sorted(os.listdir(templates)) == ["copied", "linked"]
    assert describe(templates / "copied/context") == describe(app)
    assert build(templates / "copied") == build(templates / "linked") == 0
    assert builder.builds[0].hashes == builder.builds[1].hashes
    assert len(builder.store.requests) == 1


def test_a_copied_context_can_be_edited(job, app):
    edits = """
        sed -i s/read/edit/ README; echo more >>README; truncate -s 5 src/deep/er/blob
        mv src/deep moved; echo new >moved/er/new; mv -T private empty; ln -sf x dangling
        exec 3<>open; rm open; echo unnamed >&3; stat -Lc %s /dev/fd/3
    """
    run("rsync", "-a", f"{app}/", job / "context")
    assert sh(edits, cwd=job / "context") == sh(edits, cwd=app)
    assert describe(job / "context", times=False) == describe(app, times=False)


def test_removing_a_template_deletes_its_copy_but_not_a_links_target(job, app, environment):
    before = describe(app)
    run("cp", "-r", app, job / "context")
    (job / "context/outside").symlink_to(app)
    other = job.with_name("other")
    other.mkdir()
    (other / "context").symlink_to(app)

    with fails_with(errno.ENOTEMPTY):
        job.rmdir()
    run("rm", "-rf", job, other)
    assert os.listdir(job.parent) == []
    assert os.listdir(Path(environment["XDG_STATE_HOME"], "e2bfs/templates/v1")) == []
    assert describe(app) == before


@pytest.mark.parametrize("link", ["Dockerfile", ".dockerignore", "e2b.toml", "source"])
def test_no_link_in_a_copied_context_leads_outside(job, app, builder, link):
    (job / "context").mkdir()
    (job / "context" / link).symlink_to(app if link == "source" else app / "Dockerfile")
    if link != "Dockerfile":
        (job / "context/Dockerfile").write_text("FROM a\nCOPY source/README /\n")

    assert build(job) == 125 and "leads out of the context" in read(job, "error")
    assert build(job, b"dockerfile=../../../../x") == 125 and "leads out" in read(job, "error")
    assert not builder.builds


def test_a_directory_that_turns_into_a_link_is_not_followed(job, app, environment):
    (job / "context/src").mkdir(parents=True)
    held = os.open(job / "context/src", os.O_PATH)
    stored = Path(environment["XDG_STATE_HOME"], "e2bfs/templates/v1/app/context/src")
    stored.rmdir()
    stored.symlink_to(app)
    try:
        with pytest.raises(OSError):
            os.mkdir("made", dir_fd=held)
    finally:
        os.close(held)
    assert not (app / "made").exists()


def test_the_mount_is_left_out_of_a_context_that_holds_it(mount_account, app, builder, tmp_path):
    before = describe(app)
    job = mount_account(path=app / "mnt").path / "templates/app"
    job.mkdir()
    (job / "context").symlink_to(app)
    assert build(job) == 0
    assert describe(builder.unpack(*builder.builds[0].hashes, tmp_path / "out")) == before


def test_bad_input_fails_the_job_before_any_request(job, app, builder, tmp_path):
    def error(target, settings=b""):
        if target:
            (job / "context").unlink(missing_ok=True)
            (job / "context").symlink_to(target)
        assert build(job, settings) == 125 and read(job, "status") == "failed"
        assert read(job, "log") == "error: " + read(job, "error")
        return read(job, "error")

    (tmp_path / "detour").symlink_to(job.parent)
    assert "there is no context" in error(None)
    assert "a relative link" in error("app")
    assert "inside the mount" in error(job.parent)
    assert "inside the mount" in error(tmp_path / "detour/app")
    assert "No such file" in error(tmp_path / "nowhere")
    assert "no e2b.Dockerfile or Dockerfile" in error(app / "empty")
    assert "line 2: unknown key 'cores'" in error(app, b"cpus=1\ncores=2")
    assert "inside the mount" in error(app, b"dockerfile=" + bytes(job / "status"))
    assert "README:1: 'read' is not an instruction" in error(app, b"dockerfile=README")
    assert not builder.builds
    with fails_with(errno.EINVAL):
        job.with_name("My App").mkdir()


def test_a_very_deep_context_is_refused_and_the_mount_lives(job, app):
    deepest = app.joinpath(*"d" * 256)
    deepest.mkdir(parents=True)
    (job / "context").symlink_to(app)
    assert build(job) == 0
    deepest.joinpath(*"d" * 300).mkdir(parents=True)
    assert build(job) == 125 and "more than 256 levels deep" in read(job, "error")


def test_the_log_is_live_and_the_context_is_held_still(job, app, builder):
    builder.may_end.clear()
    builder.failure = {"message": "apt-get failed", "step": "2"}
    run("cp", "-r", app, job / "context")
    with subprocess.Popen(["cat", job / "log.follow"], stdout=subprocess.PIPE, text=True) as cat:
        try:
            run("touch", job / "build")
            builder.log.append({"level": "warn", "message": "later"})
            assert "warning: later\n" in iter(cat.stdout.readline, "")
            assert read(job, "status") == "running"
            with fails_with(errno.EBUSY):
                (job / "context/README").unlink()
        finally:
            builder.may_end.set()
        assert cat.stdout.read() == "error: the build failed at step 2: apt-get failed\n"
    assert (read(job, "status"), read(job, "exit_code")) == ("exited", "1")
    assert "apt-get failed" in read(job, "error")


def test_a_signal_cancels_the_upload(job, app, builder):
    release = threading.Event()
    builder.store.on_piece = lambda key, received: release.wait(30)
    (app / "weights").write_bytes(random_bytes(MIB) * 24)
    (job / "context").symlink_to(app)
    (job / "build").write_text("")
    wait_until(lambda: builder.store.requests, "the PUT")

    (job / "signal").write_text("INT")
    assert read(job, "wait") == "130"
    release.set()
    assert not builder.store.objects and not builder.builds[0].started
    assert build(job) == 0


def test_unmounting_does_not_wait_for_a_build(mount_account, app, builder):
    builder.may_end.clear()
    mnt = mount_account()
    sh('mkdir app; ln -s "$1" app/context; : >app/build', app, cwd=mnt.path / "templates")
    wait_until(lambda: builder.builds and builder.builds[0].started, "the build to start")
    assert [job["path"] for job in mnt.status()["jobs"]] == ["templates/app"]
    mnt.unmount()


def test_any_source_has_templates_once_there_is_a_key(mount, builder):
    assert (mount(env=builder.env).path / "templates").is_dir()
    assert not (mount().path / "templates").exists()
