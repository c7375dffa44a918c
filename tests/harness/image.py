"""Carries out a build's steps with the ways of E2B's builder, to show what they come to.

    image = Image(builder, tmp_path / "image")
    assert image.env["A"] == "b" and image.files("/app") == {"main.py": "print()"}

Like the real one, it pastes each argument into a bash script, expands an ENV without any of the
build's variables, and moves the part of a COPY's source that comes before its first wildcard. It
runs in a sandbox that has this machine's /usr and one user, so owners are only noted.
"""

import os
import posixpath
import re
import shutil
from pathlib import Path

from .builds import Builder
from .support import require_program, run

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
MOVE = """
if [[ -d $from && ! -L $from ]]; then
    [[ -z $mode ]] || chmod -R "$mode" "$from"
    mkdir -p "$to" && cp -a "$from/." "$to"
else
    [[ -z $mode || -L $from ]] || chmod "$mode" "$from"
    mkdir -p "$(dirname "$to"x)" && mv "$from" "$to"
fi
"""


class Image:
    """That of the builder's last build. `base_env` is the ENV of the image that it starts from."""

    def __init__(self, builder: Builder, root: Path, base_env: dict[str, str] | None = None):
        self.root = root
        self.env = dict(base_env or {})
        self.user, self.workdir = "root", "/"
        self.owners: list[str] = []  # Of each COPY.
        self._builder = builder

        for name in ("etc", "tmp", "var/tmp"):
            (root / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\napp:x:70:71::/app:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\napp:x:71:\nstaff:x:50:\nweb:x:33:app\n")

        for step in builder.builds[-1].started["steps"]:
            getattr(self, "_" + step["type"].lower())(step, *step["args"])

    def bash(self, script: str, env: dict[str, str] | None = None, cwd: str = "/") -> str:
        variables = {"HOME": "/root", **(env or {})}
        variables["PATH"] = ":".join(filter(None, [variables.get("PATH"), PATH]))
        walls = ("--unshare-all", "--uid", "0", "--gid", "0", "--die-with-parent")
        view = ("--bind", self.root, "/", "--ro-bind", "/usr", "/usr", "--dev", "/dev")
        command = (require_program("bwrap"), *walls, *view, "--chdir", cwd, "/bin/bash", "-c")
        return run(*command, script, env=variables).stdout

    def files(self, directory: str) -> dict[str, str]:
        """The text of each file below it, or "-> TARGET" for a link."""
        top = self.root / directory.lstrip("/")
        return {
            str(path.relative_to(top)): (
                f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text()
            )
            for path in top.rglob("*")
            if path.is_symlink() or path.is_file()
        }

    def ids(self) -> str:
        """UID:GID of the last user, found by name alone."""
        rows = (line.split(":") for line in (self.root / "etc/passwd").read_text().splitlines())
        return {row[0]: f"{row[2]}:{row[3]}" for row in rows}[self.user]

    def _user(self, step: dict, name: str) -> None:
        assert re.fullmatch(r"[a-z_][\w.-]*", name), f"no account can be named {name}"
        self.user = name

    def _workdir(self, step: dict, path: str) -> None:
        path = posixpath.join(self.workdir, path)
        if path != "/":
            self.bash(f'mkdir -p "{path}"', self.env)
            self.workdir = posixpath.normpath(self.bash(f'cd "{path}" && pwd').rstrip("\n"))

    def _env(self, step: dict, *pairs: str) -> None:
        escaped = (re.sub(r'[\\"`]|\$(?=\()', r"\\\g<0>", value) for value in pairs[1::2])
        values = self.bash("\n".join(f'printf "%s\\0" "{value}"' for value in escaped))
        self.env.update(zip(pairs[::2], values.split("\0")))

    def _run(self, step: dict, command: str, user: str = "") -> None:
        self.bash(command, self.env, self.workdir)

    def _copy(self, step: dict, source: str, destination: str, owner: str, mode: str) -> None:
        unpacked = self._builder.unpack(step["filesHash"], self.root / "tmp/unpacked")
        literal = re.match(r"(\\.|[^*?\[{\\])*", source + "/")[0].rpartition("/")[0]
        path = posixpath.normpath("/tmp/unpacked/" + re.sub(r"\\([*?\[\]{}])", r"\1", literal))
        script = f'from="{path}" to="{destination}" mode="{mode}"; printf %s "{owner}"\n{MOVE}'
        self.owners.append(self.bash(script, self.env, self.workdir) or self.user)
        shutil.rmtree(unpacked, ignore_errors=True)
