"""Any legal name works, and stays text wherever it goes."""

import os

import pytest

from harness import quote

pytestmark = [pytest.mark.also_writeback, pytest.mark.also_busybox, pytest.mark.also_dormice]

NAMES = [
    " two  spaces ",
    "it's \"quoted\"",
    "new\nline\n",
    "-rf",
    "$(touch ~pwned) `false`; *",
    "back\\slash\\n\t\r\x01\x7f",
    "%41+a&b=c#?;",
    "~",
    "...",
    "x: No such file or directory",
    "Caf\u00e9 cafe\u0301 \U0001f600",
    os.fsdecode(b"latin\xe9 \xff\xfe"),
    "n" * 255,
    os.fsdecode(b"'\xff\n" * 85),
]


def test_odd_names_made_in_the_sandbox(work, guest):
    guest.sh(
        f"for n in {' '.join(map(quote, NAMES))}; do"
        ' mkdir "./$n"; printf %s "$n" >"./$n/$n"; ln -s -- "$n" "./$n/link"; done'
    )
    assert sorted(os.listdir(work)) == sorted(NAMES)
    for name in NAMES:
        assert sorted(os.listdir(work / name)) == sorted([name, "link"])
        assert (work / name / name).read_bytes() == os.fsencode(name)
        assert os.readlink(work / name / "link") == name


def test_odd_names_made_on_the_mount(work, guest, settle):
    for name in NAMES:
        (work / name).mkdir()
        (work / name / name).write_bytes(b"name: ")
        with open(work / name / name, "ab") as f:
            f.write(os.fsencode(name))
        (work / name / name).chmod(0o600)
        (work / name / "link").symlink_to(name)
    settle()
    assert guest.listdir() == sorted(NAMES)
    through_links = guest.sh(f"for n in {' '.join(map(quote, NAMES))}; do cat \"./$n/link\"; done")
    assert through_links == "".join(f"name: {name}" for name in NAMES)

    for name in NAMES:
        (work / name / "link").rename(work / name / name)
        (work / name / name).unlink()
        (work / name).rmdir()
    settle()
    assert guest.listdir() == []


def test_a_deep_path(work, guest, settle):
    deep = "/".join(["d" * 200] * 15)
    (work / deep).mkdir(parents=True)
    (work / deep / "f").write_text("deep")
    settle()
    assert guest.read(f"{deep}/f") == b"deep"


def test_a_large_directory_lists_each_name_once(work, guest):
    guest.sh("for n in {1..3000}; do : >entry-$n; done")
    assert sorted(os.listdir(work)) == sorted(f"entry-{n}" for n in range(1, 3001))
