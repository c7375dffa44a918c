// files.mjs write|read|writeTree LOCAL REMOTE: each in the SDK's fastest way.
import fs from "node:fs";
import path from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { connect, load, measure } from "./common.mjs";

const [action, local, remote] = process.argv.slice(2);
const { files } = connect(load("e2b").Sandbox);

const actions = {
  async write() {
    const stream = fs.createReadStream(local, { highWaterMark: 1 << 20 });
    await files.write(remote, Readable.toWeb(stream), { useOctetStream: true });
  },
  async read() {
    await pipeline(await files.read(remote, { format: "stream" }), fs.createWriteStream(local));
  },
  // One multipart request, which keeps neither modes nor times.
  async writeTree() {
    const entries = fs.globSync("*/*", { cwd: local }).map((name) => ({
      path: path.join(remote, name),
      data: new Blob([fs.readFileSync(path.join(local, name))]),
    }));
    await files.write(entries);
  },
};

// A mount has made its first connection before it is timed, too.
await files.exists(remote);
await measure(actions[action]);
