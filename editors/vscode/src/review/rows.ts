// The rows of the Sessions view, and how each is drawn.

import { basename, dirname, resolve } from "node:path";

import * as vscode from "vscode";

import type { Change, Operation, Session } from "../daemon/types";
import { oneLine, word } from "../text";

export interface SessionRow {
  kind: "session";
  /** Empty for the row that holds the undos, which belong to no session. */
  id: string;
  client: string;
  workspace: string;
  /** Set while it is open. */
  open?: Session;
  subagents: SessionRow[];
  operations: Operation[];
}

export interface OperationRow {
  kind: "operation";
  operation: Operation;
}

export interface FileRow {
  kind: "file";
  operation: Operation;
  change: Change;
  isUndone: boolean;
}

export type Row = SessionRow | OperationRow | FileRow | { kind: "note"; text: string };

const { Collapsed, Expanded, None } = vscode.TreeItemCollapsibleState;

export function draw(row: Row): vscode.TreeItem {
  switch (row.kind) {
    case "session":
      return drawSession(row);
    case "operation":
      return drawOperation(row.operation);
    case "file":
      return drawFile(row);
    case "note":
      return { label: "", description: oneLine(row.text) };
  }
}

export function fileUri({ operation, change }: FileRow): vscode.Uri {
  return vscode.Uri.file(resolve(operation.workspace, change.path));
}

function drawSession(row: SessionRow): vscode.TreeItem {
  const { id, client, workspace, open } = row;
  const isEmpty = !row.subagents.length && !row.operations.length;
  const collapsibleState = isEmpty ? None : open ? Expanded : Collapsed;
  if (!id) {
    return { id: "undos", label: "Undos", iconPath: icon("discard"), collapsibleState };
  }
  const [latest] = row.operations;
  const state = open ? word(open.mode) : `closed${latest ? `, ${moment(latest.time)}` : ""}`;
  return {
    // The editor keeps a row's state by its id, and would leave one that was empty folded.
    id: `${id} ${String(isEmpty)}`,
    label: oneLine(client || "an agent", 60),
    description: `${state} · ${oneLine(basename(workspace), 40)}`,
    tooltip: [`Session ${id}`, workspace, ...(open?.notices ?? [])].map(line).join("\n"),
    iconPath: icon(open ? "hubot" : "archive"),
    contextValue: open ? "ecluse.openSession" : "ecluse.closedSession",
    collapsibleState,
  };
}

function drawOperation(operation: Operation): vscode.TreeItem {
  const { id, summary, time, running, undone } = operation;
  return {
    id,
    label: oneLine(summary),
    description: running ? "running" : undone ? "undone" : moment(time),
    tooltip: [summary, `Operation ${id}, ${moment(time)}`].map(line).join("\n"),
    iconPath: icon(running ? "loading~spin" : undone ? "circle-slash" : "git-commit"),
    contextValue: undone ? "ecluse.undone" : "ecluse.operation",
    collapsibleState: Collapsed,
  };
}

function drawFile(row: FileRow): vscode.TreeItem {
  const { path, action, isFolder, undoable } = row.change;
  const notes = [
    dirname(path) === "." ? "" : line(dirname(path)),
    row.isUndone ? "undone" : word(action),
  ];
  return {
    id: `${row.operation.id} ${path}`,
    label: line(basename(path)),
    description: [...notes, undoable ? "" : "no copy kept"].filter(Boolean).join(" · "),
    tooltip: line(path),
    resourceUri: fileUri(row).with({ scheme: "ecluse" }), // for its icon, without git's colours
    iconPath: isFolder ? icon("folder") : vscode.ThemeIcon.File,
    contextValue: row.isUndone ? "ecluse.undoneFile" : "ecluse.file",
    command: isFolder ? undefined : { command: "ecluse.openDiff", title: "Diff", arguments: [row] },
  };
}

/** Such changes are undone with the rest, but nobody reads them. */
export function isGits({ path }: Change): boolean {
  return path.split("/").includes(".git");
}

function moment(seconds: number): string {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
}

function line(text: string): string {
  return oneLine(text, 300);
}

function icon(name: string): vscode.ThemeIcon {
  return new vscode.ThemeIcon(name);
}
