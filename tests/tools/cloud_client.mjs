// E2B's own SDK goes through a sandbox's life on the double that E2B_API_URL names.
import assert from "node:assert/strict";
import { AuthenticationError, Sandbox, SandboxNotFoundError } from "e2b";

const metadata = { "a b": "c&d", app: "demo" };
const sandbox = await Sandbox.create({ timeoutMs: 60_000, metadata });
const id = sandbox.sandboxId;
const secondsLeft = async () => ((await Sandbox.getInfo(id)).endAt - Date.now()) / 1000;

assert.equal(await sandbox.isRunning(), true);
await sandbox.files.write(`/tmp/${id}`, "hello");
assert.equal((await sandbox.commands.run(`cat /tmp/${id}`)).stdout, "hello");

await Sandbox.setTimeout(id, 600_000);
await Sandbox.connect(id, { timeoutMs: 30_000 });
assert.ok((await secondsLeft()) > 500);

const twin = await Sandbox.create({ metadata });
await Sandbox.create({ metadata: { app: "other" } });
const pages = Sandbox.list({ limit: 1, query: { metadata } });
const listed = [];
while (pages.hasNext) listed.push((await pages.nextItems()).map((info) => info.sandboxId));
assert.deepEqual(listed, [[twin.sandboxId], [id]]);

assert.equal(await Sandbox.pause(id), true);
assert.equal(await Sandbox.pause(id), false);
assert.equal((await Sandbox.getInfo(id)).state, "paused");
assert.equal(await sandbox.isRunning(), false);
assert.equal(await (await Sandbox.connect(id)).files.read(`/tmp/${id}`), "hello");

const sleeper = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
await Sandbox.pause(sleeper.sandboxId);
assert.equal(await sleeper.isRunning(), true);

await assert.rejects(Sandbox.getInfo(id, { apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
assert.equal(await Sandbox.kill(id), true);
assert.equal(await Sandbox.kill(id), false);
await assert.rejects(Sandbox.connect(id), SandboxNotFoundError);
console.log("accepted");
