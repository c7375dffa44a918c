"""The Python process behind one interpreter context of e2bfs-sandbox.

Descriptor 3 is a socket to the server. Each line that arrives is a cell, as a JSON object. The
answer is the lines of the /execute reply, ready to pass on, and then a NUL byte. SIGINT
interrupts the running cell. Needs the standard library alone.
"""

import ast
import asyncio
import base64
import builtins
import codecs
import datetime
import inspect
import io
import json
import linecache
import os
import select
import signal
import site
import sys
import threading
import traceback
import types
from typing import Any, TextIO, cast

# Small prints are merged for this long, as Jupyter does.
MERGE_SECONDS = 0.05
# A cell that has printed this many characters waits for them to be sent.
MOST_WAITING = 1 << 20
NEED_ESCAPES = '\n"\\' + "".join(map(chr, range(32)))

# The key of each format in a result, in the order of the reply, and its MIME type.
FORMATS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "latex": "text/latex",
    "json": "application/json",
    "javascript": "application/javascript",
}


def escape(text: str) -> str:
    """Text as it stands within a JSON string. Looking is many times faster than escaping."""
    if text.isascii() and not any(character in text for character in NEED_ESCAPES):
        return text
    return json.dumps(text)[1:-1]


class Interrupts:
    """SIGINT raises KeyboardInterrupt in a cell, but not before the end of a `with` on this.
    Python's Condition is not safe from it: one raised in there can leave the lock held for ever."""

    def __init__(self) -> None:
        self.allowed = False
        self._held = self._waiting = False

    def handle(self, number: int, frame: types.FrameType | None) -> None:
        self._waiting = self.allowed and self._held
        if self.allowed and not self._held:
            raise KeyboardInterrupt

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._held = True

    def __exit__(self, *error: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._held = False
            if self._waiting:
                self.handle(signal.SIGINT, None)


interrupts = Interrupts()


class Reply:
    """The lines for the server. Any thread may add to them; one thread of its own writes them,
    so that an interrupt never cuts a line in two."""

    def __init__(self, fd: int) -> None:
        self._file = open(fd, "wb", closefd=False)
        self._changed = threading.Condition()
        self._events: list[dict[str, Any] | None] = []
        self._backlog = 0
        self._urgent = False
        self.open = False
        threading.Thread(target=self._write_forever, daemon=True).start()

    def add(self, event: dict[str, Any] | None) -> None:
        """Queues an event; None ends the reply."""
        with self._changed:
            if self.open:
                self._events.append(event)
                self.open = event is not None
                self.flush()

    def add_text(self, stream: str, text: str) -> None:
        with self._changed:
            while self._backlog >= MOST_WAITING:
                self._changed.wait()
            if not self.open or not text:
                return
            last = self._events[-1] if self._events else None
            if last and last["type"] == stream:
                last["text"].append(text)
            else:
                self._events.append({"type": stream, "text": [text]})
                self._changed.notify_all()
            self._backlog += len(text)
            if self._backlog >= MOST_WAITING:
                self.flush()

    def flush(self) -> None:
        with self._changed:
            self._urgent = bool(self._events)
            self._changed.notify_all()

    def _write_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._events)
                self._changed.wait_for(lambda: self._urgent, MERGE_SECONDS)
                events, self._events = self._events, []
                self._backlog, self._urgent = 0, False
                self._changed.notify_all()
            for event in events:
                self._write(event)
            self._file.flush()

    def _write(self, event: dict[str, Any] | None) -> None:
        if event is None:
            self._file.write(b"\0")
        elif event["type"] in ("stdout", "stderr"):
            self._write_text(event["type"], "".join(event["text"]))
        else:
            self._file.write(json.dumps(event, default=repr).encode() + b"\n")

    def _write_text(self, stream: str, text: str) -> None:
        # In pieces, so that a huge line starts to flow at once and is not copied whole.
        piece = 1 << 18
        self._file.write(f'{{"type": "{stream}", "text": "'.encode())
        for start in range(0, len(text), piece):
            end = start + piece
            self._file.write(escape(text[start:end]).encode())
        now = datetime.datetime.now(datetime.timezone.utc).isoformat()
        self._file.write(f'", "timestamp": "{now}"}}\n'.encode())


class Output(io.TextIOBase):
    """sys.stdout or sys.stderr, and what C code and subprocesses write to its descriptor."""

    encoding = "utf-8"

    def __init__(self, reply: Reply, stream: str, fd: int) -> None:
        self._reply, self._stream, self._fd = reply, stream, fd
        self._pid = os.getpid()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._reading = threading.RLock()
        self._pipe, writer = os.pipe()
        self._waiting = select.poll()
        self._waiting.register(self._pipe, select.POLLIN)
        os.dup2(writer, fd)
        os.close(writer)
        self.buffer = open(fd, "wb", buffering=0, closefd=False)
        threading.Thread(target=self._collect_forever, daemon=True).start()

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if os.getpid() == self._pid:
            with interrupts:
                self.collect()
                self._reply.add_text(self._stream, text)
        else:  # A forked child has no writing thread.
            self.buffer.write(text.encode(errors="replace"))
        return len(text)

    def flush(self) -> None:
        if os.getpid() == self._pid:
            with interrupts:
                self._reply.flush()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def collect(self) -> bool:
        """Moves what waits in the pipe to the reply. False once the pipe is closed."""
        with self._reading:
            if not self._waiting.poll(0):
                return True
            data = os.read(self._pipe, 1 << 16)
            self._reply.add_text(self._stream, self._decoder.decode(data))
            return bool(data)

    def _collect_forever(self) -> None:
        while select.select([self._pipe], [], []) and self.collect():
            pass


def formats_of(value: Any) -> dict[str, Any]:
    """What a value offers through IPython's display methods, by MIME type."""
    bundle: dict[str, Any] = {"text/plain": repr(value)}
    if isinstance(value, type):
        return bundle
    if isinstance(value, (dict, list)):
        try:
            bundle["application/json"] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError):
            pass
    if callable(getattr(type(value), "savefig", None)):
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        bundle["image/png"] = image.getvalue()
    for key, mime in [*FORMATS.items(), ("mimebundle", "")]:
        method = getattr(type(value), f"_repr_{key}_", None)
        data = method(value) if method else None
        if isinstance(data, tuple):  # With metadata.
            data = data[0]
        if data is not None:
            bundle.update({mime: data} if mime else data)
    return bundle


def result_event(bundle: dict[str, Any], is_main: bool) -> dict[str, Any]:
    rest = {
        mime: base64.b64encode(data).decode() + "\n" if isinstance(data, bytes) else data
        for mime, data in bundle.items()
    }
    event: dict[str, Any] = {"type": "result"}
    if (text := rest.pop("text/plain", None)) is not None:
        quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        event["text"] = text[1:-1] if quoted else text
    event.update({key: rest.pop(mime) for key, mime in FORMATS.items() if mime in rest})
    return {**event, "extra": rest, "is_main_result": is_main}


def error_event(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(error)
    own_file = error_event.__code__.co_filename
    report.stack[:] = [f for f in report.stack if f.filename not in (own_file, ast.__file__)]
    return {
        "type": "error",
        "name": type(error).__name__,
        "value": str(report),
        "traceback": "".join(report.format()),
    }


class Kernel:
    def __init__(self, fd: int) -> None:
        self._reply = Reply(fd)
        self._outputs = Output(self._reply, "stdout", 1), Output(self._reply, "stderr", 2)
        self._count = 0
        self._main = types.ModuleType("__main__")
        sys.stdout, sys.stderr = cast(tuple[TextIO, TextIO], self._outputs)
        sys.modules["__main__"] = self._main
        setattr(builtins, "display", self.display)
        signal.signal(signal.SIGINT, interrupts.handle)

    def display(self, *values: Any, raw: bool = False) -> None:
        """Adds each value to the cell's results. With raw, each is a dict by MIME type."""
        for value in values:
            self._send(result_event(value if raw else formats_of(value), False))

    def run(self, cell: dict[str, Any]) -> None:
        self._count += 1
        self._reply.open = True
        saved = dict(os.environ)
        variables = cell.get("env_vars") or {}
        try:
            interrupts.allowed = True
            self._send({"type": "number_of_executions", "execution_count": self._count})
            os.environ.update(variables)
            self._evaluate(cell["code"])
            self._show_figures()
            interrupts.allowed = False
        except BaseException as error:
            interrupts.allowed = False
            self._send(error_event(error))
        for name in variables.keys() & os.environ.keys():
            del os.environ[name]
        os.environ.update({name: saved[name] for name in variables.keys() & saved.keys()})
        self._send({"type": "end_of_execution"})
        self._reply.add(None)

    def _send(self, event: dict[str, Any]) -> None:
        with interrupts:
            for output in self._outputs:
                output.collect()
            self._reply.add(event)

    def _evaluate(self, source: str) -> None:
        name = f"<cell {self._count}>"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        tree = ast.parse(source, name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            self._execute(tree, name, "exec")
            return
        tree.body.pop()
        self._execute(tree, name, "exec")
        value = self._execute(ast.Expression(last.value), name, "eval")
        if value is not None and not source.rstrip().endswith(";"):
            self._send(result_event(formats_of(value), True))

    def _execute(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> Any:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        value = eval(code, self._main.__dict__)
        return asyncio.run(value) if code.co_flags & inspect.CO_COROUTINE else value

    def _show_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            self.display(*map(pyplot.figure, pyplot.get_fignums()))
            pyplot.close("all")


def main() -> None:
    os.set_inheritable(3, False)
    sys.path[:0] = ["", site.getusersitepackages()]
    kernel = Kernel(3)
    for line in open(3, "rb", closefd=False):
        kernel.run(json.loads(line))


main()
