// Points either SDK at the sandbox that test_sdk.py started, with no control plane involved.
export const options = {
  sandboxId: "local",
  sandboxUrl: process.env.E2BFS_URL,
  envdAccessToken: process.env.E2BFS_TOKEN,
  trafficAccessToken: process.env.E2BFS_TOKEN,
  envdVersion: "0.6.13",
};
