// The Running Jobs view: servers and other commands that agents have left running.

import { constants } from "node:os";

import * as vscode from "vscode";

import { CallError } from "../daemon/client";
import type { Connection } from "../daemon/connection";
import type { Job, Session } from "../daemon/types";
import { command } from "../notices";
import { count, oneLine } from "../text";

interface Row {
  session: Session;
  job: Job;
  /** Set for the row of one of the job's published ports. */
  published?: Job["published"][number];
}

const GRACE_MS = 3000;

export class JobsView implements vscode.TreeDataProvider<Row> {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly connection: Connection) {}

  register(): vscode.Disposable {
    const view = vscode.window.createTreeView("ecluse.jobs", { treeDataProvider: this });
    return vscode.Disposable.from(
      view,
      this.connection.onDidChange(() => {
        const jobs = this.getChildren().length;
        view.title = jobs ? count(jobs, "Running Job") : "Running Jobs";
        this.changed.fire();
      }),
      command("ecluse.stopJob", (row: Row) => this.stop(row)),
      command("ecluse.publishJob", (row: Row) => this.publish(row)),
      command("ecluse.withdrawPort", ({ session, job, published }: Row) => {
        const call = { sessionId: session.id, jobId: job.id, port: published?.port };
        return this.connection.client.call("PublishPort", { ...call, withdraw: true });
      }),
      command("ecluse.openPort", ({ published }: Row) =>
        vscode.env.openExternal(
          vscode.Uri.parse(`http://127.0.0.1:${Number(published?.hostPort)}`),
        ),
      ),
    );
  }

  getChildren(parent?: Row): Row[] {
    if (parent) return parent.job.published.map((published) => ({ ...parent, published }));
    const sessions = [...this.connection.sessions.values()];
    return sessions.flatMap((session) => session.runningJobs.map((job) => ({ session, job })));
  }

  getTreeItem({ session, job, published }: Row): vscode.TreeItem {
    if (published) {
      return {
        label: `127.0.0.1:${published.hostPort}`,
        description: `port ${published.port} in the sandbox`,
        iconPath: new vscode.ThemeIcon("radio-tower"),
        contextValue: "ecluse.port",
      };
    }
    const since = new Date(job.startedAt * 1000).toLocaleTimeString([], { timeStyle: "short" });
    const { Expanded, None } = vscode.TreeItemCollapsibleState;
    return {
      id: `${job.id} ${job.published.length}`,
      label: oneLine(job.summary),
      description: `${oneLine(session.client || "an agent", 40)}, since ${since}`,
      iconPath: new vscode.ThemeIcon("server-process"),
      contextValue: "ecluse.job",
      collapsibleState: job.published.length ? Expanded : None,
    };
  }

  /** It may end by itself first, and is killed only if it does not. */
  private async stop({ session, job }: Row): Promise<void> {
    const { client } = this.connection;
    const call = { sessionId: session.id, jobId: job.id };
    try {
      await client.call("SignalJob", { ...call, signal: constants.signals.SIGTERM });
      await new Promise((resolve) => setTimeout(resolve, GRACE_MS));
      if (this.getChildren().some((row) => row.job.id === job.id)) {
        await client.call("SignalJob", { ...call, signal: constants.signals.SIGKILL });
      }
    } catch (error) {
      if (!(error instanceof CallError && error.reason.endsWith("_NOT_FOUND"))) throw error;
    }
  }

  private async publish({ session, job }: Row): Promise<void> {
    const typed = await vscode.window.showInputBox({
      title: "Let programs on this machine reach the job's port",
      placeHolder: "The port, or nothing for the lowest that it listens on",
      validateInput: (text) =>
        /^\s*\d*\s*$/.test(text) && Number(text) < 1 << 16 ? "" : "A port is from 1 to 65535.",
    });
    if (typed === undefined) return;
    const call = { sessionId: session.id, jobId: job.id, port: Number(typed) };
    await this.connection.client.call("PublishPort", call);
  }
}
