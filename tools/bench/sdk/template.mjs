// Builds the template whose context is the argument.
import { load, measure } from "./common.mjs";

const { Template } = load("e2b");
const context = process.argv[2];

await measure(async () => {
  const template = Template({ fileContextPath: context }).fromDockerfile(`${context}/Dockerfile`);
  await Template.build(template, "bench", { requestTimeoutMs: 0 });
});
