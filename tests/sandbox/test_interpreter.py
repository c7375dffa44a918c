"""/execute and contexts, line by line. test_sdk.py has the official client's view."""

import json
import select

import pytest

from harness import require_program
from wire import Exchange, fetch

PORT = {"E2b-Sandbox-Port": 49999}


def post(sandbox, route, **body):
    return fetch(sandbox, "POST", route, PORT, json.dumps(body).encode())


class Cell(Exchange):
    def __init__(self, sandbox, **body):
        super().__init__(sandbox, "POST", "/execute", PORT, json.dumps(body).encode())

    def events(self):
        return map(json.loads, self.reply)

    def wait_for_output(self):
        next(event for event in self.events() if event["type"] == "stdout")

    def finish(self):
        """The remaining events but for the count, keepalives and the end, which must be there."""
        with self:
            *events, last = self.events()
        assert last == {"type": "end_of_execution"}
        return [e for e in events if e["type"] not in ("number_of_executions", "keepalive")]


@pytest.fixture
def cell(sandbox, inside):
    """Starts a cell in a context that is this test's own."""
    context = json.loads(post(sandbox, "/contexts", language="Python", cwd=inside.dir)[1])

    def begin(code, **more):
        return Cell(sandbox, code=code, context_id=context["id"], **more)

    begin.route = f"/contexts/{context['id']}"
    yield begin
    assert fetch(sandbox, "DELETE", begin.route, PORT) == (200, b"null")


def text_of(events, kind="stdout"):
    return "".join(event["text"] for event in events if event["type"] == kind)


def test_the_lines_have_the_recorded_form(cell):
    with cell("print('hé😀', end=''); [1, 2]") as running:
        assert running.reply.headers["Content-Type"] is None
        count, printed, result, end = running.reply.read().decode("ascii").splitlines()
    assert count == '{"type": "number_of_executions", "execution_count": 1}'
    assert printed.startswith(r'{"type": "stdout", "text": "h\u00e9\ud83d\ude00", "timestamp": "')
    assert result == (
        '{"type": "result", "text": "[1, 2]", "json": [1, 2], "extra": {}, "is_main_result": true}'
    )
    assert end == '{"type": "end_of_execution"}'


def test_output_from_every_source(cell):
    events = cell(
        "import os, sys\n"
        "print('a'); os.system('echo b; echo c >&2'); print('d', file=sys.stderr)\n"
        "sys.stdout.buffer.write(b'\\xff\\0');"
    ).finish()
    assert (text_of(events), text_of(events, "stderr")) == ("a\nb\n\ufffd\0", "c\nd\n")


def test_one_long_print_is_one_line(cell):
    first, *_ = cell("print('x' * 3_000_000)").finish()
    assert first["text"].rstrip("\n") == "x" * 3_000_000


def test_results(cell):
    shown, main = cell(
        "display({'image/png': b'hi', 'image/gif': 'R0lG'}, raw=True)\n"
        "class Bold:\n"
        "    def __repr__(self): return repr('bold')\n"
        "    def _repr_html_(self): return '<b>'\n"
        "Bold()"
    ).finish()
    extra = {"image/gif": "R0lG"}
    assert shown == {"type": "result", "png": "aGk=\n", "extra": extra, "is_main_result": False}
    assert (main["text"], main["html"], main["is_main_result"]) == ("bold", "<b>", True)


@pytest.mark.parametrize(
    "code, name",
    [("1/0", "ZeroDivisionError"), ("1 +", "SyntaxError"), ("raise SystemExit", "SystemExit")],
)
def test_errors(cell, code, name):
    (error,) = cell(code).finish()
    assert error["name"] == name
    assert code in error["traceback"] and error["traceback"].count('  File "') == 1


def test_the_directory_modules_and_variables(cell, inside):
    inside.write("json.py", "raise RuntimeError('not the standard one')")
    inside.write("mine.py", "import os\ndef look(): print(os.getcwd(), os.environ.get('A'))")
    events = cell("import mine; mine.look()", env_vars={"A": "it's"}).finish()
    events += cell("mine.look()").finish()
    assert text_of(events) == f"{inside.dir} it's\n{inside.dir} None\n"


@pytest.mark.parametrize("wait", ["time.sleep(99)", "os.system('sleep 99')", "while 1: print(1)"])
def test_leaving_interrupts_the_cell_and_keeps_its_variables(cell, wait):
    with cell(f"import os, time; kept = 7; print()\n{wait}") as running:
        running.wait_for_output()
    assert text_of(cell("print(kept)").finish()) == "7\n"


INTERRUPT_AT_EVERY_STEP = """
import signal, sys
def count_down(*event):
    global left
    left -= 1
    if left == 0:
        signal.raise_signal(signal.SIGINT)
steps, left, caught = 0, 0, 0
while left <= 0:
    left = steps = steps + 1
    try:
        sys.setprofile(count_down)
        %s
        sys.setprofile(None)
    except KeyboardInterrupt:
        sys.setprofile(None)
        caught += 1
"""


@pytest.mark.parametrize("statement", ["print(1, flush=True)", "display(1)"])
def test_an_interrupt_may_come_at_any_step_of_printing(cell, statement):
    cell(INTERRUPT_AT_EVERY_STEP % statement).finish()
    steps, caught = map(int, text_of(cell("print(steps, caught)").finish()).split())
    assert caught == steps - 1 > 10


def test_cells_take_turns(cell, inside):
    inside.sh("mkfifo gate")
    first = cell("print(); order = [open('gate').read()]")
    first.wait_for_output()
    with cell("order = 'dropped'") as dropped:
        assert dropped.reply.status == 200
        assert select.select([dropped.socket], [], [], 0.2)[0] == []
    second = cell("print(order)")
    inside.sh("printf first >gate")
    assert text_of(second.finish()) == "['first']\n"
    first.close()


def test_a_dead_process_is_replaced(cell):
    assert cell("import os; os._exit(1)").finish()[-1]["name"] == "ContextRestarting"
    assert cell("os").finish()[0]["name"] == "NameError"


def test_a_restart_during_a_cell(sandbox, cell):
    running = cell("import time; print('x', end=''); time.sleep(99)")
    running.wait_for_output()
    assert post(sandbox, cell.route + "/restart") == (200, b"null")
    assert [e["name"] for e in running.finish()] == ["WebSocketError", "UnexpectedEndOfExecution"]
    assert text_of(cell("import os; print(os.getcwd())").finish()) == "/home/user\n"


def test_refusals(sandbox):
    assert post(sandbox, "/execute", code="", language="python", context_id="x")[0] == 400
    assert post(sandbox, "/execute", code="", context_id="x")[0] == 404
    assert post(sandbox, "/execute")[0] == 422
    assert post(sandbox, "/execute", code="", language="cobol")[0] == 500
    assert fetch(sandbox, "GET", "/contexts", {**PORT, "X-Access-Token": None})[0] == 401
    assert fetch(sandbox, "GET", "/health", {"E2b-Sandbox-Port": 8080})[0] == 502


def test_without_python_the_port_is_closed(private_server):
    require_program("busybox")
    status, body = post(private_server("--tools", "busybox"), "/execute", code="1")
    assert status == 502 and b"port is not open" in body
