// For each context directory on standard input, prints the build that E2B's SDK would start, or
// null if it refuses. Nothing is sent anywhere.
import { readFileSync } from "node:fs";
import { Template } from "e2b";

console.warn = () => {};
for (const directory of readFileSync(0, "utf8").trim().split("\n")) {
  try {
    const template = Template({ fileContextPath: directory });
    const json = await Template.toJSON(template.fromDockerfile(`${directory}/Dockerfile`));
    console.log(JSON.stringify(JSON.parse(json)));
  } catch {
    console.log("null");
  }
}
