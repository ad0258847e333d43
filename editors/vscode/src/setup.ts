// The first run: finding Ecluse, starting its daemon, checking the sandbox and guarding agents.

import * as vscode from "vscode";

import type { Connection } from "./daemon/connection";
import { program, run, runForJson, windowFolders } from "./daemon/program";
import { command, dialog, log, notify } from "./notices";
import { messageOf, visible } from "./text";

interface Diagnosis {
  level: string;
  problem: string;
  fix: string;
  trials: { claim: string; holds: boolean; promised: boolean }[];
}

interface Agent {
  agent: string;
  name: string;
  present: boolean;
  installed: boolean;
}

const WELCOMED = "welcomed";

export function setContext(key: string, value: unknown): void {
  void vscode.commands.executeCommand("setContext", `ecluse.${key}`, value);
}

export function setupCommands(
  context: vscode.ExtensionContext,
  connection: Connection,
): vscode.Disposable {
  return vscode.Disposable.from(
    command("ecluse.getStarted", () => openWalkthrough(context)),
    command("ecluse.startDaemon", () => busy("Starting Ecluse", () => connection.startDaemon())),
    command("ecluse.locate", () => locate(connection)),
    command("ecluse.doctor", doctor),
    command("ecluse.installHooks", installHooks),
  );
}

export async function begin(
  context: vscode.ExtensionContext,
  connection: Connection,
): Promise<void> {
  if (!program() || !context.globalState.get(WELCOMED)) {
    void context.globalState.update(WELCOMED, true);
    const greeting = notify(program() ? "welcome" : "missing", "Get Started");
    void greeting.then((pressed) => (pressed ? openWalkthrough(context) : undefined));
  }
  const isWanted = vscode.workspace.getConfiguration("ecluse").get<boolean>("startDaemon", true);
  if (isWanted && program() && windowFolders().length) {
    await connection.startDaemon().catch((error: unknown) => {
      log.error(visible(messageOf(error)));
      void notify("notStarted", "Show Why").then((pressed) => pressed && log.show());
    });
  }
  await connection.keepConnected();
}

async function openWalkthrough({ extension }: vscode.ExtensionContext): Promise<void> {
  // A step is ticked only by a change that comes after the editor has learnt of it.
  setContext("found", false);
  await vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extension.id}#setup`);
  setContext("found", program() !== undefined);
}

async function locate(connection: Connection): Promise<void> {
  if (!program()) {
    const advice = "Install it, or choose the program if it is not on your PATH.";
    if (!(await dialog("Ecluse was not found.", advice, "Choose the Program…"))) return;
    const [chosen] = (await vscode.window.showOpenDialog({ title: "The ecluse program" })) ?? [];
    if (!chosen) return;
    const settings = vscode.workspace.getConfiguration("ecluse");
    await settings.update("path", chosen.fsPath, vscode.ConfigurationTarget.Global);
  }
  const { status, stdout, stderr } = await busy("Looking for Ecluse", () => run("--version"));
  if (status) throw new Error(stderr);
  setContext("found", true);
  await busy("Starting Ecluse", () => connection.startDaemon());
  await dialog("Ecluse is installed and running.", `${stdout.trim()}\n${program() ?? ""}`);
}

async function doctor(): Promise<void> {
  const { level, problem, fix, trials } = await busy("Trying the sandbox", () =>
    runForJson<Diagnosis>("doctor"),
  );
  const lacking = trials.filter(({ holds }) => !holds);
  const hasFailed = lacking.some(({ promised }) => promised);
  setContext("sound", level !== "none" && !hasFailed);
  const title = hasFailed
    ? "A protection of the sandbox has failed."
    : level === "full"
      ? "The full sandbox works."
      : "This machine does not have the full sandbox.";
  const paragraphs = [
    problem,
    `${trials.length - lacking.length} of ${trials.length} protections hold.`,
    lacking.map(({ claim }) => `Missing: ${claim}`).join("\n"),
    fix && `${fix}\nThen restart the daemon: ecluse stop`,
  ];
  const buttons = fix ? ["Copy the Fix"] : [];
  if (await dialog(title, paragraphs.filter(Boolean).join("\n\n"), ...buttons)) {
    await vscode.env.clipboard.writeText(fix);
  }
}

async function installHooks(): Promise<void> {
  const agents = await busy("Looking for agents", () => runForJson<Agent[]>("install", "--list"));
  if (agents.some(({ installed }) => installed)) setContext("guarded", true);
  const items = agents.map(({ agent, name, present, installed }) => ({
    agent,
    label: name,
    description: installed ? "guarded already" : present ? "found on this machine" : "",
    picked: present && !installed,
  }));
  const options = { title: "Which agents should Ecluse guard?", canPickMany: true } as const;
  const done: string[] = [];
  for (const { agent, label } of (await vscode.window.showQuickPick(items, options)) ?? []) {
    const { status, stdout, stderr } = await busy(`Guarding ${label}`, () => run("install", agent));
    log.info(visible(stdout + stderr));
    if (status) throw new Error(`${label}: ${stderr.trim() || stdout.trim()}`);
    setContext("guarded", true);
    done.push(`${label}\n${stdout.trim()}`);
  }
  if (done.length) await dialog("The hooks are installed.", done.join("\n\n"));
}

function busy<Result>(title: string, work: () => Promise<Result>): Thenable<Result> {
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title }, work);
}
