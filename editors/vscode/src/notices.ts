// Everything that pops up. A notification turns `[a](command:…)` into a link and drops line
// breaks, so it shows only the fixed sentences here. Other text goes in a dialog, which is plain.

import * as vscode from "vscode";

import { messageOf, visible } from "./text";

const NOTIFICATIONS = {
  waiting: "An agent is waiting for your answer.",
  welcome: "Three steps put Ecluse between your agents and this machine.",
  missing: "Ecluse is not installed, or is not on your PATH.",
  notStarted: "Ecluse's daemon could not be started.",
} as const;

const MAX_DETAIL = 4000;

export const log = vscode.window.createOutputChannel("Ecluse", { log: true });

/** Tells whether the person pressed the button. */
export async function notify(which: keyof typeof NOTIFICATIONS, button: string): Promise<boolean> {
  return (await vscode.window.showInformationMessage(NOTIFICATIONS[which], button)) === button;
}

/** Gives the button that the person pressed. */
export async function dialog<Button extends string>(
  title: string,
  detail: string,
  ...buttons: Button[]
): Promise<Button | undefined> {
  const cut = detail.length > MAX_DETAIL ? "\n…" : "";
  const options = { modal: true, detail: visible(detail.slice(0, MAX_DETAIL)) + cut };
  return vscode.window.showInformationMessage(visible(title), options, ...buttons);
}

/** VS Code would put a command's failure in a notification, and that may quote an agent. */
export function command(id: string, run: (row: never) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(id, (row: unknown) => reporting(() => run(row as never)));
}

export async function reporting(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    await dialog("Ecluse could not do that.", messageOf(error));
  }
}
