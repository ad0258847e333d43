// Written by `ecluse install`. It passes each tool call to ecluse-hook, and follows the answer.
import { spawn } from "node:child_process";

const HOOK = "{hook}";

/**
 * The hook's answer. It throws if the hook fails in any way, which stops the tool.
 * `tell` gets a line for the person if the question has gone to an approver.
 */
function hook(payload, { event, signal, tell }) {
  const command = event ? `exec ${HOOK} --event ${event}` : `exec ${HOOK}`;
  return new Promise((resolve, reject) => {
    const child = spawn("/bin/sh", ["-c", command], { signal });
    let output = "";
    const errors = [];
    child.stdout.setEncoding("utf8").on("data", (data) => {
      const lines = (output + data).split("\n");
      output = lines.pop(); // only a notice ends in a line break
      for (const line of lines) tell?.(JSON.parse(line).waiting);
    });
    child.stderr.on("data", (data) => errors.push(data));
    child.stdin.on("error", () => {}); // its status says why it stopped reading
    child.on("error", reject);
    child.on("close", (status) => {
      if (status === 0) resolve(output);
      else reject(new Error(Buffer.concat(errors).toString() || "Ecluse's hook failed."));
    });
    child.stdin.end(JSON.stringify(payload));
  }).then((text) => JSON.parse(text || "{}"));
}

const report = (payload, event) => hook(payload, { event }).catch(() => {});

