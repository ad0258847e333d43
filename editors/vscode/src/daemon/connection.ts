// Keeps the window connected to the daemon, and holds what is known of its agents.

import { existsSync } from "node:fs";

import * as vscode from "vscode";

import { UNAVAILABLE } from "../meanings";
import { log } from "../notices";
import { messageOf, oneLine } from "../text";
import { Client } from "./client";
import { MissingProgram, run, runForJson, windowFolders } from "./program";
import type { Reply, Request, Session, Status, TrailEntry } from "./types";

export type State = "no-folder" | "connecting" | "missing" | "stopped" | "connected";

const RETRY_MS = 500;
const LOOKUP_MS = 15_000; // a look-up starts Python, so it is rarer than a try of the last socket
const EVENTS = ["outcome", "undo", "mode", "policy"];

export class Connection implements vscode.Disposable {
  state: State = "connecting";
  status: Status | undefined;
  readonly sessions = new Map<string, Session>();
  readonly requests = new Map<string, Request>();

  private readonly changed = new vscode.EventEmitter<void>();
  private readonly queued = new vscode.EventEmitter<Request | Reply>();
  private readonly recorded = new vscode.EventEmitter<TrailEntry>();
  /** The state, the status or a session has changed. */
  readonly onDidChange = this.changed.event;
  /** A request has come, or has left with this reply. */
  readonly onDidQueue = this.queued.event;
  readonly onDidRecord = this.recorded.event;

  private connected: Client | undefined;
  private socket = "";
  private nextLookup = 0;
  private wake: (() => void) | undefined;
  private isDisposed = false;

  get client(): Client {
    if (!this.connected) throw new Error(UNAVAILABLE[this.state]);
    return this.connected;
  }

  /** Reconnects for as long as the window lasts. It never restarts a daemon that was stopped. */
  async keepConnected(): Promise<void> {
    while (!this.isDisposed) {
      try {
        await this.connect();
      } catch (error) {
        const state = error instanceof MissingProgram ? "missing" : "stopped";
        if (state !== this.state) log.warn(oneLine(messageOf(error)));
        this.enter(state);
      }
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        setTimeout(resolve, RETRY_MS);
      });
    }
  }

  async startDaemon(): Promise<void> {
    const { status, stderr } = await run("start");
    if (status) throw new Error(stderr.trim());
    this.lookAgain();
  }

  lookAgain(): void {
    this.nextLookup = 0;
    this.wake?.();
  }

  /** For when what is to be watched has changed. */
  reconnect(): void {
    this.connected?.close();
    this.lookAgain();
  }

  async refreshStatus(): Promise<Status> {
    this.status = await this.client.call("GetStatus", {});
    this.changed.fire();
    return this.status;
  }

  dispose(): void {
    this.isDisposed = true;
    this.connected?.close();
  }

  private async connect(): Promise<void> {
    const workspaces = windowFolders();
    if (!workspaces.length) {
      this.enter("no-folder"); // the daemon would take an empty list for every folder
      return;
    }
    await this.lookUpSocket();
    if (!existsSync(this.socket)) return;
    const client = new Client(this.socket);
    try {
      this.status = await client.call("GetStatus", {});
      this.connected = client;
      this.enter("connected");
      await Promise.race([
        this.followRequests(client, workspaces),
        this.followSessions(client, workspaces),
      ]);
    } finally {
      client.close();
      this.forget();
    }
  }

  private async lookUpSocket(): Promise<void> {
    if (Date.now() < this.nextLookup) return;
    this.nextLookup = Date.now() + LOOKUP_MS;
    const found = await runForJson<{ approver_socket?: string }>("status");
    if (found.approver_socket) this.socket = found.approver_socket;
    else this.enter("stopped");
  }

  private async followRequests(client: Client, workspaces: string[]): Promise<void> {
    const takeOver = vscode.workspace.getConfiguration("ecluse").get<boolean>("takeOverPrompts");
    const events = client.stream("WatchRequests", { workspaces, takeOver });
    for await (const { added, removed } of events) {
      if (client !== this.connected) return;
      if (added) this.requests.set(added.id, added);
      if (removed) this.requests.delete(removed.requestId);
      const event = added ?? removed;
      if (event) this.queued.fire(event);
    }
  }

  private async followSessions(client: Client, workspaces: string[]): Promise<void> {
    const events = client.stream("WatchSessions", { workspaces, events: EVENTS });
    for await (const { session, closed, recorded } of events) {
      if (client !== this.connected) return;
      if (session) this.sessions.set(session.id, session);
      if (closed) this.sessions.delete(closed.sessionId);
      if (recorded) this.recorded.fire(recorded);
      else this.changed.fire();
      if (recorded && ["mode", "policy"].includes(recorded.event)) await this.refreshStatus();
    }
  }

  private forget(): void {
    this.connected = this.status = undefined;
    this.sessions.clear();
    for (const requestId of [...this.requests.keys()]) {
      this.requests.delete(requestId);
      this.queued.fire({ requestId, answer: "ANSWER_WITHDRAWN", message: "" });
    }
    this.enter("stopped");
  }

  private enter(state: State): void {
    if (state === this.state) return;
    this.state = state;
    this.changed.fire();
  }
}
