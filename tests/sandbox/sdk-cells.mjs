// The official `@e2b/code-interpreter` package on cells and contexts.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { options } from "./sdk-options.mjs";

const sandbox = new Sandbox(options);

await sandbox.runCode("x = 20");
const sum = await sandbox.runCode("import sys; print('é😀'); print('e', file=sys.stderr); x + 22");
assert.deepEqual([sum.text, sum.executionCount], ["42", 2]);
assert.deepEqual([sum.logs.stdout.join(""), sum.logs.stderr.join("")], ["é😀\n", "e\n"]);

const { error } = await sandbox.runCode("1/0", { language: "python" });
assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);

const picture = `
class Picture:
    def _repr_png_(self): return b'PNG'
display(Picture())
{'a': 1}`;
const [shown, main] = (await sandbox.runCode(picture)).results;
assert.equal(Buffer.from(shown.png, "base64").toString(), "PNG");
assert.deepEqual([shown.isMainResult, main.isMainResult, main.json], [false, true, { a: 1 }]);

await assert.rejects(sandbox.runCode("import time; time.sleep(99)", { timeoutMs: 500 }));
assert.equal((await sandbox.runCode("x")).text, "20");

const context = await sandbox.createCodeContext({ cwd: "/tmp" });
const isListed = async () => (await sandbox.listCodeContexts()).some(({ id }) => id === context.id);
assert.ok(await isListed());
assert.equal((await sandbox.runCode("x", { context })).error.name, "NameError");
const place = "import os; os.getcwd() + os.environ['A']";
assert.equal((await sandbox.runCode(place, { context, envs: { A: "/a" } })).text, "/tmp/a");
await sandbox.restartCodeContext(context);
assert.equal((await sandbox.runCode("os", { context })).error.name, "NameError");
await sandbox.removeCodeContext(context);
assert.ok(!(await isListed()));
