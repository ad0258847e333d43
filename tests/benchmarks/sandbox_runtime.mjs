// sandbox-runtime as a warm library: runs `true` for each line read, and prints the seconds taken.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const { SandboxManager } = await import(`${process.argv[2]}/dist/index.js`);
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: ["~/.ssh"], allowWrite: ["."], denyWrite: [] },
});
for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  const command = await SandboxManager.wrapWithSandbox("true");
  const [status] = await once(spawn(command, { shell: true, stdio: "ignore" }), "exit");
  SandboxManager.cleanupAfterCommand();
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0) break;
  console.log(seconds);
}
await SandboxManager.reset();
process.exit();
