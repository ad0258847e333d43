// The gRPC API on one socket, typed from the protos.

import { closeSync, openSync } from "node:fs";
import { basename, dirname, join } from "node:path";

import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

import type { AgentServiceDefinition } from "../../generated/ecluse/v1/AgentService";
import type { ApproverServiceDefinition } from "../../generated/ecluse/v1/ApproverService";
import { version } from "../../package.json";

type Named<Service> = {
  [Name in keyof Service as string extends Name ? never : Name]: Service[Name];
};
type Methods = Named<AgentServiceDefinition> & Named<ApproverServiceDefinition>;
export type Input<Name extends keyof Methods> = Parameters<Methods[Name]["requestSerialize"]>[0];
export type Output<Name extends keyof Methods> = ReturnType<Methods[Name]["responseDeserialize"]>;

const MAX_ADDRESS_BYTES = 100; // of a Unix socket
const OPTIONS = {
  "grpc.max_receive_message_length": 64 << 20,
  "grpc.default_authority": "localhost",
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0, // an answer or an undo must never be sent twice
  "grpc.use_local_subchannel_pool": 1, // a new client does not inherit an old one's backoff
  "grpc.primary_user_agent": `ecluse-vscode/${version}`, // the trail names the approver by it
};

const protos = loadSync(["ecluse/v1/agent_service.proto", "ecluse/v1/approver_service.proto"], {
  includeDirs: [join(__dirname, "protos")],
  enums: String,
  longs: Number,
  defaults: true,
  oneofs: true,
});
const methods = {
  ...protos["ecluse.v1.AgentService"],
  ...protos["ecluse.v1.ApproverService"],
} as unknown as { [Name in keyof Methods]: grpc.MethodDefinition<Input<Name>, Output<Name>> };

export class CallError extends Error {
  /** One of the reasons in docs/api.md, or empty if the daemon gave none. */
  readonly reason: string;

  constructor(error: grpc.ServiceError) {
    super(error.details);
    this.reason = String(error.metadata.get("ecluse-reason")[0] ?? "");
  }
}

export class Client {
  private readonly channel: grpc.Client;
  private readonly streams = new Set<grpc.ClientReadableStream<unknown>>();
  private folder: number | undefined;

  constructor(socket: string) {
    if (Buffer.byteLength(socket) > MAX_ADDRESS_BYTES) {
      this.folder = openSync(dirname(socket), "r");
      socket = `/proc/self/fd/${this.folder}/${basename(socket)}`;
    }
    this.channel = new grpc.Client(`unix:${socket}`, grpc.credentials.createInsecure(), OPTIONS);
  }

  call<Name extends keyof Methods>(name: Name, input: Input<Name>): Promise<Output<Name>> {
    const { path, requestSerialize, responseDeserialize } = methods[name];
    return new Promise((resolve, reject) => {
      this.channel.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        input,
        (error, output) => {
          if (error) reject(new CallError(error));
          else resolve(output as Output<Name>);
        },
      );
    });
  }

  async *stream<Name extends keyof Methods>(
    name: Name,
    input: Input<Name>,
  ): AsyncGenerator<Output<Name>> {
    const { path, requestSerialize, responseDeserialize } = methods[name];
    const call = this.channel.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      input,
    );
    call.on("error", () => undefined); // cancelling raises one after the loop has stopped listening
    this.streams.add(call);
    try {
      yield* call as AsyncIterable<Output<Name>>;
    } catch (error) {
      throw new CallError(error as grpc.ServiceError);
    } finally {
      this.streams.delete(call);
      call.cancel();
    }
  }

  close(): void {
    for (const call of this.streams) call.cancel();
    this.channel.close();
    if (this.folder !== undefined) closeSync(this.folder);
    this.folder = undefined;
  }
}
