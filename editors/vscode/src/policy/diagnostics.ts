// Shows what `ecluse policy check` finds in a policy file, when it is opened or saved.

import { realpath } from "node:fs/promises";

import * as vscode from "vscode";

import { runForJson } from "../daemon/program";
import { log } from "../notices";
import { messageOf, oneLine } from "../text";
import { POLICY_FILES } from "./files";

interface Problem {
  file: string;
  line: number;
  column: number;
  severity: "error" | "warning";
  message: string;
}

export function checkPolicies(): vscode.Disposable {
  const diagnostics = vscode.languages.createDiagnosticCollection("ecluse");
  const latest = new WeakMap<vscode.TextDocument, unknown>();

  async function check(document: vscode.TextDocument): Promise<void> {
    if (!vscode.languages.match(POLICY_FILES, document)) return;
    const finding = problemsIn(document.uri.fsPath);
    latest.set(document, finding);
    const problems = await finding;
    if (latest.get(document) !== finding || document.isClosed) return;
    const found = problems.map((problem) => diagnostic(document, problem));
    diagnostics.set(document.uri, found);
  }

  vscode.workspace.textDocuments.forEach((document) => void check(document));
  return vscode.Disposable.from(
    diagnostics,
    vscode.workspace.onDidOpenTextDocument(check),
    vscode.workspace.onDidSaveTextDocument(check),
    // It has changed on the disk, as when a lasting answer adds a rule.
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length && !document.isDirty) void check(document);
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => diagnostics.delete(uri)),
  );
}

async function problemsIn(path: string): Promise<Problem[]> {
  try {
    const { problems } = await runForJson<{ problems: Problem[] }>("policy", "check", path);
    const names = [path, await realpath(path)];
    return problems.filter(({ file }) => names.includes(file));
  } catch (error) {
    log.warn(oneLine(`The policy file could not be checked: ${messageOf(error)}`));
    return [];
  }
}

function diagnostic(document: vscode.TextDocument, problem: Problem): vscode.Diagnostic {
  const place = new vscode.Position(Math.max(problem.line - 1, 0), Math.max(problem.column - 1, 0));
  const start = document.validatePosition(place);
  const { Error, Warning } = vscode.DiagnosticSeverity;
  const found = new vscode.Diagnostic(
    new vscode.Range(start, document.lineAt(start).range.end),
    oneLine(problem.message),
    problem.severity === "error" ? Error : Warning,
  );
  found.source = "ecluse";
  return found;
}
