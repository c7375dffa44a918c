// agent.mjs STEPS DIRECTORY: takes the steps of a JSON file in turn. The result is what each gave.
import fs from "node:fs";
import { connect, load, measure } from "./common.mjs";

const [plan, cwd] = process.argv.slice(2);
const { commands, files } = connect(load("e2b").Sandbox);

const actions = {
  write: (name, text) => files.write(`${cwd}/${name}`, text).then(() => ""),
  run: async (command) => (await commands.run(command, { cwd })).stdout,
  read: (name) => files.read(`${cwd}/${name}`),
  list: async (name) => (await files.list(`${cwd}/${name}`)).map((e) => e.name).sort().join(" "),
};

// The mount has run a first command before it is timed, too.
await actions.run("true");
await measure(async () => {
  const results = [];
  for (const [action, argument, text] of JSON.parse(fs.readFileSync(plan))) {
    results.push(await actions[action](argument, text));
  }
  return results;
});
