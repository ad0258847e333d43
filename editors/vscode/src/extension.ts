// Ecluse in VS Code: the approver and the review screen for the agents in the window's folders.

import * as vscode from "vscode";

import { Connection } from "./daemon/connection";
import { switchMode } from "./modes";
import { command, log } from "./notices";
import { checkPolicies } from "./policy/diagnostics";
import { assistWithPolicies } from "./policy/providers";
import { RequestsView } from "./requests/view";
import { reviewCommands } from "./review/commands";
import { JobsView } from "./review/jobs";
import { SessionsView } from "./review/sessions";
import { Versions } from "./review/versions";
import { begin, setContext, setupCommands } from "./setup";
import { showStatus } from "./statusBar";

export function activate(context: vscode.ExtensionContext): void {
  const connection = new Connection();
  const versions = new Versions(connection);
  context.subscriptions.push(
    log,
    connection,
    versions.register(),
    showStatus(connection),
    new RequestsView(context.extensionUri, connection, versions).register(),
    new SessionsView(connection).register(),
    new JobsView(connection).register(),
    reviewCommands(connection, versions),
    setupCommands(context, connection),
    assistWithPolicies(),
    checkPolicies(),
    command("ecluse.switchMode", () => switchMode(connection)),
    connection.onDidChange(() => setContext("state", connection.state)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => connection.reconnect()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("ecluse.path")) connection.lookAgain();
      if (change.affectsConfiguration("ecluse.takeOverPrompts")) connection.reconnect();
    }),
  );
  void begin(context, connection);
}
