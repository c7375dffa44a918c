// E2B's own SDK does on the double what test_account_sdk.py does with e2bfs and e2bctl.
import { Sandbox } from "e2b";

const sandbox = await Sandbox.create("base", {
  timeoutMs: 300_000,
  idempotencyKey: "first",
  metadata: { app: "demo", "a b": "c&d" },
  envs: { A: "1", B: "é" },
  allowInternetAccess: false,
  network: { allowPublicTraffic: false },
  lifecycle: { onTimeout: "pause", autoResume: true },
  volumeMounts: { "/data": "data", "/mnt/b": "b" },
});
const id = sandbox.sandboxId;

await Sandbox.getInfo(id);
await Sandbox.list({
  limit: 100,
  query: { metadata: { "a b": "c&d" }, state: ["running", "paused"] },
}).nextItems();
await Sandbox.getMetrics(id);
await Sandbox.createSnapshot(id);
const { snapshotId } = await Sandbox.createSnapshot(id, { name: "app", mode: "filesystem" });
await Sandbox.listSnapshots({ sandboxId: id, limit: 100 }).nextItems();
for (const fork of await Sandbox.fork(id, { count: 2, timeoutMs: 600_000 }))
  if (fork instanceof Error) throw fork;
await Sandbox.pause(id);
await Sandbox.connect(id, { timeoutMs: 900_000 });
await Sandbox.kill(id);
await Sandbox.create(snapshotId, {
  timeoutMs: 300_000,
  idempotencyKey: "second",
  lifecycle: { onTimeout: "pause" },
});
console.log(id, `https://${sandbox.getHost(3000)}`);
