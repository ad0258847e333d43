// What can be done with a row of the Sessions view: see its changes, and undo them.

import * as vscode from "vscode";

import type { Input, Output } from "../daemon/client";
import type { Connection } from "../daemon/connection";
import { switchSessions } from "../modes";
import { command, dialog } from "../notices";
import { count, oneLine } from "../text";
import { type FileRow, fileUri, isGits, type OperationRow, type SessionRow } from "./rows";
import type { Source, Versions } from "./versions";

const MAX_LISTED = 12;
const MAX_OPENED = 200;
const VERBS: Record<string, string> = {
  ACTION_CREATED: "Bring back",
  ACTION_CHANGED: "Restore",
  ACTION_DELETED: "Delete",
};

export function reviewCommands(connection: Connection, versions: Versions): vscode.Disposable {
  async function openChanges(row: SessionRow | OperationRow): Promise<void> {
    const source = sourceOf(row);
    const { changes } = await connection.client.call("GetDiff", { ...source, namesOnly: true });
    const files = changes?.paths.filter((each) => !each.isFolder && !isGits(each)) ?? [];
    const paths = files.map(({ path }) => path);
    const name = row.kind === "session" ? row.client || "An agent" : row.operation.summary;
    const part = paths.length > MAX_OPENED ? `, the first ${MAX_OPENED} files` : "";
    if (paths.length)
      await versions.openAll(source, paths.slice(0, MAX_OPENED), oneLine(name, 40) + part);
    else await dialog("There is nothing to show.", "No file was changed, or all is undone.");
  }

  /** It shows what a dry run would do, and goes ahead only on the person's word. */
  async function undo(question: string, call: Input<"Undo">): Promise<void> {
    let accepted = "";
    for (;;) {
      const planned = await connection.client.call("Undo", { ...call, dryRun: true });
      if (!planned.changes?.total) {
        const why = planned.refused.length ? "This cannot be undone." : "There is nothing to undo.";
        await dialog(why, listed(planned.refused));
        return;
      }
      // The agent may have gone on while the dialog was open, and nobody has agreed to lose that.
      if (JSON.stringify(planned) === accepted) break;
      const title = accepted ? `More has changed meanwhile. ${question}` : question;
      if (!(await dialog(title, effects(planned), "Undo"))) return;
      accepted = JSON.stringify(planned);
    }
    const { changes, refused } = await connection.client.call("Undo", call);
    void vscode.commands.executeCommand("ecluse.refresh");
    const title = changes?.total ? "Some of it was not undone." : "Nothing was undone.";
    if (refused.length) await dialog(title, listed(refused));
  }

  return vscode.Disposable.from(
    command("ecluse.openChanges", openChanges),
    command("ecluse.openDiff", (row: FileRow) =>
      versions.open(sourceOf(row), row.change.path, oneLine(row.operation.summary, 30)),
    ),
    command("ecluse.openFile", (row: FileRow) =>
      vscode.commands.executeCommand("vscode.open", fileUri(row)),
    ),
    command(
      "ecluse.sessionMode",
      ({ open }: SessionRow) => open && switchSessions(connection, [open]),
    ),
    command("ecluse.undoFile", (row: FileRow) =>
      undo("Undo the change to this file?", { ...sourceOf(row), paths: [row.change.path] }),
    ),
    command("ecluse.undoOperation", (row: OperationRow) =>
      undo("Undo this operation?", sourceOf(row)),
    ),
    command(
      "ecluse.undoSince",
      ({ operation: { workspace, ancestorIds, sessionId, id } }: OperationRow) =>
        undo("Undo this and all that its agent did since?", {
          workspace,
          sessionId: ancestorIds[0] ?? sessionId,
          sinceId: id,
        }),
    ),
    command("ecluse.undoSession", (row: SessionRow) =>
      undo("Undo the whole session?", sourceOf(row)),
    ),
  );
}

function sourceOf(row: SessionRow | OperationRow | FileRow): Source {
  if (row.kind === "session")
    return row.open ? { sessionId: row.id } : { sessionId: row.id, workspace: row.workspace };
  return { workspace: row.operation.workspace, operationId: row.operation.id };
}

function effects({ changes, refused, left }: Output<"Undo">): string {
  const steps = changes?.paths.map(({ action, path }) => `${VERBS[action] ?? ""} ${path}`) ?? [];
  const stays = listed([...refused, ...left]);
  return listed(steps, changes?.total) + (stays && `\n\nLeft as it is:\n${stays}`);
}

function listed(lines: string[], total = lines.length): string {
  const shown = lines.slice(0, MAX_LISTED).map((line) => oneLine(line, 200));
  if (total > shown.length) shown.push(`and ${count(total - shown.length, "more path")}`);
  return shown.join("\n");
}
