// The official `e2b` package on files and commands. It finds sdk/given, and leaves sdk/left.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { CommandExitError, NotFoundError, Sandbox, TimeoutError } from "e2b";
import { options } from "./sdk-options.mjs";

const sandbox = new Sandbox(options);
const { files, commands } = sandbox;
assert.ok(await sandbox.isRunning());

assert.equal(await files.read("sdk/given"), "for the SDK");
await files.write("sdk/left/a b+ü.txt", "from the SDK");
await files.write([
  { path: "sdk/work/one", data: "1" },
  { path: "sdk/work/empty", data: "" },
]);
const noise = randomBytes(3_000_000);
for (const form of [{}, { useOctetStream: true }, { gzip: true }]) {
  await files.write("sdk/noise", new Blob([noise]), form);
  assert.ok(noise.equals(await files.read("sdk/noise", { format: "bytes" })));
}

assert.equal(await files.makeDir("sdk/work/dir"), true);
assert.equal(await files.makeDir("sdk/work/dir"), false);
await files.rename("sdk/work/one", "sdk/work/two");
const listing = (await files.list("sdk/work")).map((entry) => `${entry.type} ${entry.name}`);
assert.deepEqual(listing, ["dir dir", "file empty", "file two"]);
assert.equal((await files.getInfo("sdk/work/two")).size, 1);

const change = Promise.withResolvers();
const watch = await files.watchDir("sdk/work", change.resolve);
await files.remove("sdk/work/two");
assert.equal((await change.promise).name, "two");
await watch.stop();
assert.equal(await files.exists("sdk/work/two"), false);
await assert.rejects(files.read("sdk/work/two"), NotFoundError);

const ran = await commands.run("echo $WORD >made; id -un; echo oops >&2", {
  cwd: "sdk/left",
  envs: { WORD: "by a command" },
});
assert.deepEqual([ran.exitCode, ran.stdout, ran.stderr], [0, "user\n", "oops\n"]);
await assert.rejects(commands.run("exit 3"), (error) => error.exitCode === 3);
await assert.rejects(commands.run("sleep 30", { timeoutMs: 300 }), TimeoutError);

const cat = await commands.run("cat", { background: true, stdin: true });
assert.ok((await commands.list()).some((process) => process.pid === cat.pid));
const second = await commands.connect(cat.pid);
await commands.sendStdin(cat.pid, "echoed");
await commands.closeStdin(cat.pid);
assert.deepEqual([(await cat.wait()).stdout, (await second.wait()).stdout], ["echoed", "echoed"]);

const sleeper = await commands.run("sleep 30", { background: true });
assert.equal(await sleeper.kill(), true);
await assert.rejects(sleeper.wait(), CommandExitError);
