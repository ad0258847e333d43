// Runs one command through Ecluse, in the current folder, and puts its requests to the terminal.
//
//     node dist/client.js 'COMMAND'

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

import type { ProtoGrpcType as AgentApi } from "./generated/agent_service";
import type { ProtoGrpcType as ApproverApi } from "./generated/approver_service";
import type { AgentServiceClient } from "./generated/ecluse/v1/AgentService";
import type { ApproverServiceClient } from "./generated/ecluse/v1/ApproverService";
import type { ExecuteResponse__Output as ExecuteEvent } from "./generated/ecluse/v1/ExecuteResponse";
import type { Request__Output as Request } from "./generated/ecluse/v1/Request";

const FAILED = 125;
const REFUSED = 126;

const protos = loadSync(["ecluse/v1/agent_service.proto", "ecluse/v1/approver_service.proto"], {
  includeDirs: [join(__dirname, "../../../protos")],
  enums: String,
  longs: Number,
  defaults: true,
  oneofs: true,
});
const api = (grpc.loadPackageDefinition(protos) as unknown as AgentApi & ApproverApi).ecluse.v1;

/** An agent wrote this text, so nothing in it may move the cursor or reorder what is seen. */
function say(text: string): void {
  console.error(text.replace(/\p{C}/gu, (c) => `\\u{${c.codePointAt(0)!.toString(16)}}`));
}

async function ask(request: Request): Promise<boolean> {
  say(`Request: ${request.command}`);
  for (const finding of request.verdict?.findings ?? []) say(`  ${finding.message}`);
  for (const grant of request.grants) say(`  ${grant}`);
  process.stderr.write("Accept? [y/N] ");
  for await (const line of createInterface({ input: process.stdin })) return line.trim() === "y";
  return false;
}

async function answer(person: ApproverServiceClient, sessionId: string, requestId: string) {
  const waiting = await promisify(person.listRequests.bind(person))({ sessionId });
  const request = waiting?.requests.find((each) => each.id === requestId);
  if (request) {
    await promisify(person.answerRequest.bind(person))({ requestId, accept: await ask(request) });
  }
}

async function run(agent: AgentServiceClient, person: ApproverServiceClient, command: string) {
  const opened = await promisify(agent.openSession.bind(agent))({
    workspace: process.cwd(),
    client: "TypeScript example",
    environment: process.env as Record<string, string>,
    ownerPid: process.pid, // the session ends with this process
  });
  const sessionId = opened!.session!.id;
  let status = REFUSED;
  for await (const event of agent.execute({ sessionId, command }) as AsyncIterable<ExecuteEvent>) {
    if (event.waiting) await answer(person, sessionId, event.waiting.requestId);
    if (event.permit?.granted === false) say(event.permit.message);
    if (event.output) {
      const stream = event.output.stream === "STREAM_STDERR" ? process.stderr : process.stdout;
      stream.write(event.output.data);
    }
    if (event.finished) status = event.finished.outcome!.status;
  }
  return status;
}

async function main(command: string): Promise<number> {
  const daemon = JSON.parse(execFileSync("ecluse", ["status", "--json"], { encoding: "utf8" }));
  const local = grpc.credentials.createInsecure();
  // What acts for a model gets the first, and only what acts for the person the second.
  const agent = new api.AgentService(`unix:${daemon.agent_socket}`, local);
  const person = new api.ApproverService(`unix:${daemon.approver_socket}`, local);
  try {
    return await run(agent, person, command);
  } finally {
    agent.close();
    person.close();
    process.stdin.destroy();
  }
}

main(process.argv[2] ?? "echo hello").then(
  (status) => (process.exitCode = status),
  (error) => {
    say(`${error.message}. Is \`ecluse serve\` running?`);
    process.exitCode = FAILED;
  },
);
