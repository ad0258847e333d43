// A scratch home and project, with the real `ecluse` and an agent that talks to its daemon.

import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

import { Client, type Input, type Output } from "../src/daemon/client";
import type { Mode } from "../src/daemon/types";

/** How long anything may take on a slow, loaded machine. Nothing waits that long if all is well. */
export const PATIENCE_MS = 90_000;

export async function eventually(what: string, probe: () => unknown): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await probe())) {
    if (Date.now() > deadline) throw new Error(`It never came true that ${what}.`);
    await setTimeout(25);
  }
}

export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}

export class Machine {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "ecluse-vscode-")));
  readonly home = join(this.root, "home");
  readonly project = join(this.home, "shop");
  readonly environment = {
    PATH: `${this.home}/.local/bin:${process.env.PATH ?? ""}`,
    LANG: "C.UTF-8",
    HOME: this.home,
    XDG_RUNTIME_DIR: join(this.root, "run"),
  };
  private client: Client | undefined;

  constructor() {
    mkdirSync(this.project, { recursive: true });
    mkdirSync(this.environment.XDG_RUNTIME_DIR);
    // As pipx installs it.
    mkdirSync(join(this.home, ".local/bin"), { recursive: true });
    symlinkSync(resolve("../../.venv/bin/ecluse"), join(this.home, ".local/bin/ecluse"));
  }

  /** The path starts at the project. */
  write(path: string, text: string, mode = 0o644): void {
    const file = resolve(this.project, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text, { mode });
  }

  read(path: string): string | undefined {
    const file = resolve(this.project, path);
    return existsSync(file) ? readFileSync(file, "utf8") : undefined;
  }

  async run(program: string, ...parts: string[]): Promise<string> {
    const options = { cwd: this.project, env: this.environment };
    return (await promisify(execFile)(program, parts, options)).stdout;
  }

  /** On the approver socket, so that the test can set the scene too. */
  get daemon(): Client {
    const socket = join(this.environment.XDG_RUNTIME_DIR, "ecluse/approver.sock");
    return (this.client ??= new Client(socket));
  }

  async stopDaemon(): Promise<void> {
    this.client?.close();
    this.client = undefined;
    await this.run("ecluse", "stop");
  }

  async open(client: string, mode: Mode, more: Input<"OpenSession"> = {}): Promise<string> {
    const { environment, project: workspace } = this;
    const call = { workspace, environment, client, mode, ...more };
    return (await this.daemon.call("OpenSession", call)).session?.id ?? "";
  }

  async modeOf(sessionId: string): Promise<Mode | undefined> {
    return (await this.daemon.call("GetSession", { sessionId })).session?.mode;
  }

  /** Gives the call's last event. */
  async execute(sessionId: string, command: string, more: Input<"Execute"> = {}) {
    let last: Output<"Execute"> | undefined;
    for await (last of this.daemon.stream("Execute", { sessionId, command, ...more }));
    return last;
  }

  async remove(): Promise<void> {
    await this.stopDaemon();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 10 });
  }
}
