// The status bar: the mode and the sandbox, and beside them the requests that wait.

import * as vscode from "vscode";

import type { Connection, State } from "./daemon/connection";
import type { Status } from "./daemon/types";
import { topSessions } from "./modes";
import { count, oneLine, word } from "./text";

const SANDBOXES: Record<Status["level"], string> = {
  LEVEL_UNSPECIFIED: "unknown sandbox",
  LEVEL_FULL: "full sandbox",
  LEVEL_LANDLOCK: "Landlock only",
  LEVEL_NONE: "no sandbox",
};

const UNCONNECTED: Partial<Record<State, [text: string, tooltip: string, command?: string]>> = {
  connecting: ["$(loading~spin) Ecluse", "Looking for the daemon."],
  missing: ["$(shield) Ecluse: not found", "Click to set Ecluse up.", "ecluse.getStarted"],
  stopped: ["$(shield) Ecluse: not running", "Click to start the daemon.", "ecluse.startDaemon"],
};

const WARNING = new vscode.ThemeColor("statusBarItem.warningBackground");

export function showStatus(connection: Connection): vscode.Disposable {
  const { Left } = vscode.StatusBarAlignment;
  const mode = vscode.window.createStatusBarItem("mode", Left, 2);
  mode.name = "Ecluse: Mode";
  const waiting = vscode.window.createStatusBarItem("waiting", Left, 1);
  waiting.name = "Ecluse: Waiting Requests";
  waiting.command = "ecluse.showRequests";
  waiting.tooltip = "Show the requests that wait for your answer.";
  waiting.backgroundColor = WARNING;

  function draw(): void {
    drawMode(mode, connection);
    waiting.text = `$(bell-dot) ${connection.requests.size} waiting`;
    if (connection.requests.size) waiting.show();
    else waiting.hide();
  }

  draw();
  const listeners = [connection.onDidChange(draw), connection.onDidQueue(draw)];
  return vscode.Disposable.from(mode, waiting, ...listeners);
}

function drawMode(item: vscode.StatusBarItem, connection: Connection): void {
  const { state, status } = connection;
  item.backgroundColor = undefined;
  if (state === "no-folder") {
    item.hide();
    return;
  }
  item.show();
  if (!status) {
    [item.text, item.tooltip, item.command] = UNCONNECTED[state] ?? ["", ""];
    return;
  }
  const sessions = topSessions(connection);
  const modes = new Set(sessions.length ? sessions.map(({ mode }) => mode) : [status.defaultMode]);
  const icon = status.problems.length ? "warning" : "shield";
  item.text = `$(${icon}) Ecluse: ${[...modes].map(word).join(", ")} · ${SANDBOXES[status.level]}`;
  item.command = "ecluse.switchMode";
  const notices = new Set([...status.problems, ...sessions.flatMap((each) => each.notices)]);
  item.tooltip = [
    sessions.length
      ? `${count(sessions.length, "session")} in this window.`
      : "No session is open here, so this is the default mode.",
    ...[...notices].map((notice) => oneLine(notice, 300)),
    "Click to switch the mode.",
  ].join("\n");
  if (modes.has("MODE_SKIP") || status.level === "LEVEL_NONE") item.backgroundColor = WARNING;
}
