// What the SDK's contestants share. The packages are those of the tests.
import { createRequire } from "node:module";

export const load = createRequire(new URL("../../../tests/package.json", import.meta.url));

// A Sandbox of either package, for the benchmark's envd, with no control plane involved.
export function connect(Sandbox) {
  return new Sandbox({
    sandboxId: "bench",
    sandboxUrl: process.env.E2BFS_URL,
    envdAccessToken: process.env.E2BFS_TOKEN,
    envdVersion: "0.6.13",
    requestTimeoutMs: 0,
  });
}

// Times the work, and hands its result to Trial.measure_sdk().
export async function measure(work) {
  const start = performance.now();
  const result = await work();
  const seconds = (performance.now() - start) / 1000;
  process.stdout.write(JSON.stringify({ seconds, result }) + "\n", () => process.exit());
}
