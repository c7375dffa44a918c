"""Large files, in and out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..case import Case
from ..inputs import digest, digest_script
from ..mounts import Mount, on_mounts
from ..servers import FAR, LOOPBACK, file_route
from ..system import GIB, MIB, Word, expect, require, run
from ..targets import Faster, FillsLink, Memory
from ..trial import Trial

COPIES = 64


def write(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.file(trial.amount)
    with trial.measure(mount.pid):
        run("cp", source, mount.work / "file")
        mount.settle(source, "file")
    mount.check(source, "file")


def read(trial: Trial, mount: Mount) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    mount.place(source, "file")
    with trial.measure(mount.pid):
        run("cp", mount.work / "file", copy)
    expect(digest(copy), digest(source), "bytes")


def round_trip(trial: Trial, mount: Mount) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    with trial.measure(mount.pid):
        run("cp", source, mount.work / "file")
    mount.check(source, "file")
    # Or the kernel might answer from the pages that it has just written.
    run("dd", f"if={mount.work / 'file'}", "iflag=nocache", "count=0")
    with trial.measure(mount.pid):
        run("cp", mount.work / "file", copy)
    expect(digest(copy), digest(source), "bytes")


def write_many(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.file(trial.amount // COPIES)
    names = [f"file{number}" for number in range(COPIES)]
    with ThreadPoolExecutor(COPIES) as pool, trial.measure(mount.pid):
        list(pool.map(lambda name: run("cp", source, mount.work / name), names))
    expect({mount.digest(name) for name in names}, {digest(source)}, "bytes on the server")


def curl(trial: Trial, options: Sequence[Word]) -> None:
    url = trial.url.rstrip("/") + file_route(f"{trial.directory}/file")
    command = (require("curl", "curl"), "-sSf", "-H", "@-", *options, url)
    trial.measure_program(*command, stdin=f"X-Access-Token: {trial.envd.token}\nExpect:\n")


def check_upload(trial: Trial) -> None:
    arrived = trial.envd.shell(digest_script(f"{trial.directory}/file"))
    expect(arrived, digest(trial.inputs.file(trial.amount)), "bytes on the server")


def curl_write(trial: Trial) -> None:
    source = trial.inputs.file(trial.amount)
    curl(trial, ("-X", "POST", "-H", "Content-Type: application/octet-stream", "-T", source))
    check_upload(trial)


def sdk_write(trial: Trial) -> None:
    source = trial.inputs.file(trial.amount)
    trial.measure_sdk("files.mjs", "write", source, f"{trial.directory}/file")
    check_upload(trial)


def curl_read(trial: Trial) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    trial.envd.place(source, f"{trial.directory}/file")
    curl(trial, ("-o", copy))
    expect(digest(copy), digest(source), "bytes")


def sdk_read(trial: Trial) -> None:
    source, copy = trial.inputs.file(trial.amount), trial.scratch / "copy"
    trial.envd.place(source, f"{trial.directory}/file")
    trial.measure_sdk("files.mjs", "read", copy, f"{trial.directory}/file")
    expect(digest(copy), digest(source), "bytes")


SHARED_TARGETS = (FillsLink(0.9, link=FAR), Memory(link=FAR), Faster(1, ("sshfs",)), Memory())

CASES = [
    Case(
        "write",
        "`cp` of one file to the server",
        512 * MIB,
        "bytes",
        (FAR, LOOPBACK),
        {**on_mounts(write, "e2bfs", "sshfs", "rclone"), "curl": curl_write, "sdk": sdk_write},
        (*SHARED_TARGETS, Faster(0.7, ("curl",))),
    ),
    Case(
        "read",
        "`cp` of one file from the server",
        512 * MIB,
        "bytes",
        (FAR, LOOPBACK),
        {**on_mounts(read, "e2bfs", "sshfs", "rclone"), "curl": curl_read, "sdk": sdk_read},
        SHARED_TARGETS,
        samples={FAR: {"sshfs": 128 * MIB, "sdk": 64 * MIB}, LOOPBACK: {"sdk": 64 * MIB}},
    ),
    Case(
        "round-trip",
        "`cp` of one file to the server and back",
        5 * GIB,
        "bytes",
        (LOOPBACK,),
        on_mounts(round_trip, "e2bfs"),
        (Memory(),),
    ),
    Case(
        "many-copies",
        f"{COPIES} `cp` at once, to the server",
        COPIES * 32 * MIB,
        "bytes",
        (LOOPBACK,),
        on_mounts(write_many, "e2bfs"),
        (Memory(),),
    ),
]
