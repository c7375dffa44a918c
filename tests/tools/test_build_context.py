"""COPY and ADD put each file where Docker does."""

import glob
import io
import os
import random
import tarfile

import pytest

FILES = """
a.txt b.txt b.md f1 f2 f3 pkg/api/index.js pkg/api/package.json pkg/web/package.json pkg/top.js
app/[id]/page.js app/$x.js app/{a,b} secret/key secret/public
""".split()
LINKS = {
    "to-file": "a.txt", "to-dir": "pkg/api", "pkg/up": "../b.md", "dangling": "nowhere",
    "to-secret": "secret/key", "to-secrets": "secret",
}
API = {"index.js": "pkg/api/index.js", "package.json": "pkg/api/package.json"}


def themselves(*names):
    return {name: name for name in names}


@pytest.fixture(autouse=True)
def filled(context):
    for name in FILES:
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (context / name).write_text(name)
    for name, target in LINKS.items():
        (context / name).symlink_to(target)
    (context / ".dockerignore").write_text("secret\n!secret/public\n")


# What follows COPY, with OUT for a fresh directory; what is then there; and part of the log.
COPIES = [
    ("/a.txt ./b.txt/ pkg/../b.md OUT/", themselves("a.txt", "b.txt", "b.md"), ""),
    ("../../a.txt OUT/", themselves("a.txt"), "cannot leave the context"),
    ("/pkg//api/. OUT", API, ""),
    ("a.txt yarn.lock* pkg/*.none OUT/", themselves("a.txt"), "yarn.lock* matches nothing"),
    ("*.txt OUT/", themselves("a.txt", "b.txt"), ""),
    ("a.t* OUT/new", {"new": "a.txt"}, ""),
    ("pkg/a* OUT/", API, ""),
    ("pkg/*/index.js OUT/", {"index.js": "pkg/api/index.js"}, ""),
    ("pkg/*/*.json OUT/", {"package.json": "pkg/web/package.json"}, "several files become"),
    ("pkg/[at]* OUT/", {**API, "top.js": "pkg/top.js"}, "--parents keeps their paths"),
    ("pkg/**/*.js OUT/", {"index.js": "pkg/api/index.js"}, "** is only *"),
    ("f[^2] OUT/", themselves("f1", "f3"), ""),
    ("f[!2] OUT/", themselves("f2"), "[! does not negate"),
    ("app/[id] OUT/", {}, "write [[] for a ["),
    ("app/[[]id] OUT/", {"page.js": "app/[id]/page.js"}, ""),
    ("app/[[]id]/page.js OUT/new", {"new": "app/[id]/page.js"}, ""),
    (r"app/\$x.js app/{a,b} OUT/", {"$x.js": "app/$x.js", "{a,b}": "app/{a,b}"}, ""),
    ("to-file to-dir OUT/", {"to-file": "a.txt", **API}, ""),
    ("to-dir/ to-dir/*.js OUT/", API, ""),
    ("pkg/u* OUT/", {"up": "b.md"}, ""),
    ("dangling OUT/", {"dangling": "-> nowhere"}, "dangling is copied as a link"),
    ("to-secret OUT/", {"to-secret": "-> secret/key"}, "to-secret is copied as a link"),
    ("secret to-secrets to-secrets/* OUT/", {"public": "secret/public"}, ""),
    ("secret/k* OUT/", {}, "matches nothing that .dockerignore keeps"),
    ("--parents pkg/**/*.js OUT/", themselves("pkg/top.js", "pkg/api/index.js"), ""),
    ("--parents pkg/./w*/*.json OUT/", {"web/package.json": "pkg/web/package.json"}, ""),
    ("--exclude=**/*.js* --exclude=!web/* pkg OUT",
     {"web/package.json": "pkg/web/package.json", "up": "-> ../b.md"}, ""),
    ("--exclude=*.md b.* OUT/", themselves("b.txt"), ""),
    ("f{1..2} *.{md,none} OUT/", themselves("f1", "f2", "b.md"), "Docker would find nothing"),
    ("{,f1} OUT/", themselves("f1"), ""),
    ("@(a|b).txt f!(1|2) OUT/", themselves("a.txt", "b.txt", "f3"), ""),
    ("pkg/+(web)/* OUT/", {"web/package.json": "pkg/web/package.json"}, ""),
    ("{to-dir,to-dir/index.js} OUT/", {f"to-dir/{name}": API[name] for name in API}, ""),
]


def test_every_way_of_spelling_a_source(make_image):
    lines = [f"COPY {case[0].replace('OUT', f'/out/{n}')}" for n, case in enumerate(COPIES)]
    image = make_image("\n".join(["FROM a", *lines]))

    for n, (line, files, remark) in enumerate(COPIES):
        assert image.files(f"/out/{n}") == files, line
        remarks = [text for text in image.log.splitlines() if f"Dockerfile:{n + 2}:" in text]
        assert remark in "\n".join(remarks), line


def test_random_wildcards_flatten_as_in_docker(make_image, context):
    for name in [*LINKS, ".dockerignore"]:
        (context / name).unlink()
    chance = random.Random(0)
    segments = ["*", "*", "p*", "*.*", "?", "[a-f]*", "*e*", "a??"]
    sources = ["/".join(chance.choices(segments, k=chance.randint(1, 3))) for _ in range(25)]
    image = make_image("FROM a\n" + "".join(f"COPY {s} /out/{n}/\n" for n, s in enumerate(sources)))

    for n, source in enumerate(sources):
        wanted = {}
        for match in sorted(context / name for name in glob.glob(source, root_dir=context)):
            top = match if match.is_dir() else match.parent
            files = filter(os.path.isfile, [match, *match.rglob("*")])
            wanted.update({str(file.relative_to(top)): file.read_text() for file in files})
        assert image.files(f"/out/{n}") == wanted, source


def test_a_file_cannot_take_the_place_of_a_directory(build, context):
    (context / "Dockerfile").write_text("FROM a\nCOPY p?g /\n")
    (context / "ppg").mkdir()
    (context / "ppg/web").write_text("a file")
    assert "ppg/web would take the place of a directory" in build(check=False).stderr


def test_modes_may_be_symbolic(make_image):
    image = make_image("FROM a\nCOPY --chmod=a=r,+x a.txt /\nCOPY --chmod=u=rw,go= <<E /b\nE\n")
    modes = [(image.root / name).stat().st_mode & 0o777 for name in ("a.txt", "b")]
    assert modes == [0o555, 0o600]


@pytest.mark.parametrize("dockerfile", ["e2b.Dockerfile", "docker/other", "../outside"])
def test_a_dockerfiles_own_ignore_file_wins(make_image, context, dockerfile):
    (context / "docker").mkdir()
    (context / dockerfile).write_text("FROM a\nCOPY . /srv/\n")
    (context / f"{dockerfile}.dockerignore").write_bytes(b"\xef\xbb\xbf.env\xc2\xa0 \r\n")
    (context / ".env").write_text("KEY=value")
    image = make_image("", *(["-f", dockerfile] if "/" in dockerfile else []))
    assert ".env" not in image.files("/srv") and "secret/key" in image.files("/srv")
    assert f"Ignore file: {dockerfile}.dockerignore\n" in image.log
    assert "note: as in Docker, .dockerignore is not read" in image.log


def test_add_unpacks_what_is_an_archive_by_its_content(make_image, context):
    for name, kind in (("plain", ""), ("one.bin", "gz"), ("two.bin", "xz")):
        with tarfile.open(context / name, f"w:{kind}") as archive:
            member = tarfile.TarInfo(f"in/{name}")
            member.size = 4
            archive.addfile(member, io.BytesIO(b"text"))
    (context / "fake.tar.gz.bin").write_text("no archive")

    image = make_image("""FROM a
        WORKDIR /out
        ADD *.bin "some dir/"
        ADD --chown=root plain owned
        ADD --unpack=false plain /kept/
        COPY one.bin /kept/
    """)
    assert image.files("/out") == {
        "some dir/in/one.bin": "text", "some dir/in/two.bin": "text", "owned/in/plain": "text",
        "some dir/fake.tar.gz.bin": "no archive",
    }
    assert sorted(os.listdir(image.root / "kept")) == ["one.bin", "plain"]
    assert image.files("/var/tmp") == {}
    assert "two.bin is unpacked by the image's tar, which needs xz" in image.log


def test_directories_that_a_copy_makes_are_its_owners(make_image, context):
    with tarfile.open(context / "one.tar", "w") as archive:
        archive.add(context / "a.txt", "a.txt")

    # The image has one user, so its chown only takes notes.
    image = make_image(r"""FROM a
        RUN mkdir /fake /old && printf '#!/bin/sh\necho "$@" >>/noted' >/fake/chown
        RUN chmod +x /fake/chown
        ENV PATH=/fake:$PATH
        WORKDIR /work
        COPY --chown=app pkg/api /srv/api
        COPY --chown=app:web a.txt b.txt both/
        COPY --chown=app a.txt /old/new/renamed
        COPY --chown=app pkg/api /old
        COPY --chown=app none* /none/
        COPY pkg/api /roots
        COPY --chown=70 pkg/api /number
        ADD --chown=app one.tar /unpacked
        COPY --chown=app <<E /here/doc
E
    """)
    noted = (image.root / "noted").read_text().splitlines()
    assert [line.removeprefix("-- ") for line in noted if line.startswith("-- ")] == [
        "app: /srv", "app: /srv/api", "app:web both/", "app: /old/new", "70:70 /number",
        "app: /unpacked", "app: /here",
    ]
    assert {"app: /here/doc", "-hR app: /var/tmp/e2bfs-add/files"} <= set(noted)
    assert image.files("/old/new") == {"renamed": "a.txt"}


@pytest.mark.parametrize(
    "line, scripts",
    [("pkg .", 0), ("a.txt new", 0), ("pkg /work", 0), ("f1 /usr/local/bin/f", 0), ("f1 f2 a/", 1)],
)
def test_directories_cost_a_step_only_if_they_may_be_missing(build, context, line, scripts):
    (context / "Dockerfile").write_text(f"FROM a\nWORKDIR /work/in\nCOPY --chown=app {line}\n")
    assert build("--dry-run").stdout.count("RUN (as root)") == scripts


def test_an_owner_may_have_no_group_of_its_name(make_image):
    owners = ["nobody", "app", "app:web", "70", "root"]
    image = make_image("FROM a\n" + "".join(f"COPY --chown={who} a.txt /\n" for who in owners))
    assert image.owners == ["nobody:", *owners[1:]]
    assert image.log.count("takes the group") == 1
    assert "note: Dockerfile:3: E2B takes the group to be app too" in image.log


@pytest.mark.parametrize(
    "line, noted", [("700 pkg /new", True), ("755 pkg /new", False), ("600 a.txt /etc/a", False)]
)
def test_new_directories_do_not_take_the_mode(build, context, line, noted):
    (context / "Dockerfile").write_text(f"FROM a\nCOPY --chmod={line}\n")
    assert ("gets mode 0755, not" in build("--dry-run").stdout) == noted
