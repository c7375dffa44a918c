// output.mjs cell|command SOURCE: the result is how many characters it printed.
import { connect, load, measure } from "./common.mjs";

const [action, source] = process.argv.slice(2);
const sandbox = connect(load("@e2b/code-interpreter").Sandbox);
const unhurried = { timeoutMs: 0, requestTimeoutMs: 0 };

const actions = {
  async cell() {
    const { logs } = await sandbox.runCode(source, unhurried);
    return logs.stdout.reduce((sum, text) => sum + text.length, 0);
  },
  async command() {
    return (await sandbox.commands.run(source, unhurried)).stdout.length;
  },
};

// The mount's connection and kernel are ready before it is timed, too.
await (action === "cell" ? sandbox.runCode("1") : sandbox.commands.run("true"));
await measure(actions[action]);
