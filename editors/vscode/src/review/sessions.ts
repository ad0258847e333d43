// The Sessions view: agents and their sub-agents, their operations, and the files changed.

import * as vscode from "vscode";

import type { Output } from "../daemon/client";
import type { Connection } from "../daemon/connection";
import { windowFolders } from "../daemon/program";
import type { Operation } from "../daemon/types";
import { command } from "../notices";
import { count, messageOf } from "../text";
import { draw, isGits, type Row, type SessionRow } from "./rows";

type Changes = Output<"GetDiff">["changes"];

const MAX_OPERATIONS = 200;
const MAX_FILES = 500;
const GATHER_MS = 150;

export class SessionsView implements vscode.TreeDataProvider<Row> {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  readonly getTreeItem = draw;

  /** The client of each session that has been seen, since the daemon forgets a closed one. */
  private readonly clients = new Map<string, string>();
  /** Of the listed operations that have ended, and so stay as they are. */
  private readonly changes = new Map<string, Changes>();
  private undos: Operation[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly connection: Connection) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.window.createTreeView("ecluse.sessions", { treeDataProvider: this }),
      this.connection.onDidChange(() => this.refresh()),
      this.connection.onDidRecord(({ event, targets }) => {
        if (event === "undo" || (event === "outcome" && targets.length)) this.refresh();
      }),
      command("ecluse.refresh", () => this.refresh()),
    );
  }

  async getChildren(row?: Row): Promise<Row[]> {
    try {
      if (!row) return this.connection.state === "connected" ? await this.sessions() : [];
      if (row.kind === "operation") return await this.filesOf(row.operation);
      if (row.kind !== "session") return [];
      const operations = row.operations.map<Row>((operation) => ({ kind: "operation", operation }));
      return [...row.subagents, ...operations];
    } catch (error) {
      return [{ kind: "note", text: messageOf(error) }]; // thrown, it would be a notification
    }
  }

  private refresh(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.changed.fire();
    }, GATHER_MS);
  }

  /** The open sessions come first, newest on top, and then the others by their last operation. */
  private async sessions(): Promise<Row[]> {
    const { operations } = await this.connection.client.call("ListOperations", {
      workspaces: windowFolders(),
      limit: MAX_OPERATIONS,
    });
    this.undos = operations.filter(({ undoes, undone }) => undoes.length && !undone);
    const summaries = new Map(operations.map(({ id, summary }) => [id, summary]));
    for (const id of this.changes.keys()) if (!summaries.has(id)) this.changes.delete(id);
    for (const undo of operations.filter(({ undoes }) => undoes.length)) {
      const only = undo.undoes.length === 1 && summaries.get(undo.undoes[0] ?? "");
      undo.summary = `Undo of ${only || count(undo.undoes.length, "operation")}`;
    }
    const rows = new Map<string, SessionRow>();
    const top: SessionRow[] = [];
    const rowOf = (id: string, workspace: string, parent?: SessionRow): SessionRow => {
      let row = rows.get(id);
      if (!row) {
        row = { kind: "session", id, client: "", workspace, subagents: [], operations: [] };
        rows.set(id, row);
        (parent?.subagents ?? top).push(row);
      }
      return row;
    };
    for (const open of this.connection.sessions.values()) {
      rowOf(open.id, open.workspace, rows.get(open.parentId)).open = open;
      this.clients.set(open.id, open.client);
    }
    top.reverse(); // a hook's session can stay open for a day after its conversation
    for (const operation of operations) {
      let row: SessionRow | undefined;
      for (const id of [...operation.ancestorIds, operation.sessionId]) {
        row = rowOf(id, operation.workspace, row);
      }
      row?.operations.push(operation);
    }
    for (const row of rows.values()) row.client = await this.clientOf(row.id);
    const older: Row = { kind: "note", text: "`ecluse undo --list` shows older operations." };
    top.sort((one, other) => Number(!one.id) - Number(!other.id));
    return operations.length < MAX_OPERATIONS ? top : [...top, older];
  }

  private async clientOf(sessionId: string): Promise<string> {
    if (sessionId && !this.clients.has(sessionId)) {
      const { entries } = await this.connection.client.call("ReadTrail", { sessionId, limit: 1 });
      this.clients.set(sessionId, entries[0]?.client ?? "");
    }
    return this.clients.get(sessionId) ?? "";
  }

  private async filesOf(operation: Operation): Promise<Row[]> {
    const undos = this.undos.filter(({ undoes }) => undoes.includes(operation.id));
    const [changes, ...back] = await Promise.all(
      [operation, ...undos].map((each) => this.changesOf(each)),
    );
    const undone = new Set(back.flatMap((each) => each?.paths.map(({ path }) => path) ?? []));
    const gits = changes?.paths.filter(isGits).length ?? 0;
    const shown = changes?.paths.filter((each) => !isGits(each)).slice(0, MAX_FILES) ?? [];
    const rows = shown.map<Row>((change) => ({
      kind: "file",
      operation,
      change,
      isUndone: undone.has(change.path),
    }));
    const more = (changes?.total ?? 0) - gits - shown.length;
    if (more) rows.push({ kind: "note", text: `and ${count(more, "more path")}` });
    if (gits) rows.push({ kind: "note", text: `${count(gits, "path")} in .git` });
    if (changes?.unavailable) rows.push({ kind: "note", text: changes.unavailable });
    return rows;
  }

  private async changesOf({ id, workspace, running }: Operation): Promise<Changes> {
    const known = this.changes.get(id);
    if (known) return known;
    const call = { workspace, operationId: id, namesOnly: true };
    const { changes } = await this.connection.client.call("GetDiff", call);
    if (!running) this.changes.set(id, changes);
    return changes;
  }
}
