// The Requests view: passes the queue to the webview, and the person's answers to the daemon.
//
// No command answers a request. Any extension can run a command, and so can an editor's own agent.

import { randomBytes } from "node:crypto";
import { homedir } from "node:os";

import * as vscode from "vscode";

import type { Connection } from "../daemon/connection";
import type { Mode, Reply, Request } from "../daemon/types";
import { askSkipQuestions } from "../modes";
import { command, notify, reporting } from "../notices";
import type { Versions } from "../review/versions";
import { count, messageOf, word } from "../text";
import type { Answer, FromWebview, ToWebview } from "./messages";

const VIEW = "ecluse.requests";

export class RequestsView implements vscode.WebviewViewProvider {
  private view: vscode.WebviewView | undefined;
  private outbox = Promise.resolve();

  constructor(
    private readonly root: vscode.Uri,
    private readonly connection: Connection,
    private readonly versions: Versions,
  ) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      // Kept while hidden, or a half-typed message would be lost.
      vscode.window.registerWebviewViewProvider(VIEW, this, {
        webviewOptions: { retainContextWhenHidden: true },
      }),
      command("ecluse.showRequests", reveal),
      this.connection.onDidChange(() => this.send({ type: "state", state: this.connection.state })),
      this.connection.onDidQueue((event) => this.update(event)),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    const { webview } = view;
    webview.options = { enableScripts: true, localResourceRoots: [this.root] };
    const address = (path: string) =>
      webview.asWebviewUri(vscode.Uri.joinPath(this.root, path)).toString();
    const nonce = randomBytes(16).toString("hex");
    const policy = `default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'`;
    webview.html = `<!doctype html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <link rel="stylesheet" href="${address("media/requests.css")}">
        </head>
        <body><script nonce="${nonce}" src="${address("dist/webview.js")}"></script></body>
      </html>`;
    webview.onDidReceiveMessage((message: FromWebview) => reporting(() => this.receive(message)));
    view.onDidChangeVisibility(() => this.send({ type: "revealed" }));
    view.onDidDispose(() => (this.view = undefined));
    this.drawBadge();
  }

  private update(event: Request | Reply): void {
    this.drawBadge();
    if ("requestId" in event) {
      this.send({ type: "removed", id: event.requestId, how: word(event.answer) });
      void this.versions.closeRequest(event.requestId);
      return;
    }
    this.send(this.added(event));
    // The view never takes the focus by itself, or a key meant for the editor could answer.
    const isWanted = vscode.workspace
      .getConfiguration("ecluse")
      .get<boolean>("notifications", true);
    if (isWanted && !this.view?.visible && this.connection.requests.size === 1) {
      void notify("waiting", "Show").then((pressed) => pressed && reveal());
    }
  }

  private async receive(message: FromWebview): Promise<void> {
    switch (message.type) {
      case "ready":
        this.send({ type: "state", state: this.connection.state });
        for (const request of this.connection.requests.values()) this.send(this.added(request));
        return;
      case "answer":
        return this.answer(message.id, message.answer);
      case "preview":
        return this.preview(message.id);
      case "diff":
        return this.versions.open({ requestId: message.id }, message.path, "proposed");
    }
  }

  private async answer(id: string, answer: Answer): Promise<void> {
    try {
      const skipAnswers = answer.mode === "MODE_SKIP" ? await askSkipQuestions() : null;
      if (skipAnswers === undefined) throw new Error("The skip mode was not confirmed.");
      await this.connection.client.call("AnswerRequest", { ...answer, requestId: id, skipAnswers });
    } catch (error) {
      this.send({ type: "failed", id, message: messageOf(error) });
    }
  }

  private async preview(id: string): Promise<void> {
    try {
      const { preview } = await this.connection.client.call("PreviewRequest", { requestId: id });
      if (preview) this.send({ type: "previewed", id, preview });
    } catch (error) {
      this.send({ type: "previewed", id, preview: messageOf(error) });
    }
  }

  private async added(request: Request): Promise<ToWebview> {
    const folder = request.cwd || request.workspace;
    const home = homedir();
    const place = folder.startsWith(`${home}/`) ? `~${folder.slice(home.length)}` : folder;
    return { type: "added", request, place, modes: request.plan ? await this.modes(request) : [] };
  }

  private async modes({ sessionId, nextMode }: Request): Promise<Mode[]> {
    try {
      const { session } = await this.connection.client.call("GetSession", { sessionId });
      return (session?.permittedModes ?? []).filter((mode) => mode !== "MODE_PLAN");
    } catch {
      return [nextMode]; // its removal is on the way
    }
  }

  /** Messages keep their order, even if one of them has to be prepared. */
  private send(message: ToWebview | Promise<ToWebview>): void {
    this.outbox = this.outbox.then(async () => {
      const ready = await message;
      void this.view?.webview.postMessage(ready);
    });
  }

  private drawBadge(): void {
    const value = this.connection.requests.size;
    if (this.view) this.view.badge = { value, tooltip: `${count(value, "request")} waiting` };
  }
}

function reveal(): Thenable<unknown> {
  return vscode.commands.executeCommand(`${VIEW}.focus`);
}
