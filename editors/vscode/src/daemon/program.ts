// Running the `ecluse` program.

import { execFile } from "node:child_process";
import { homedir } from "node:os";

import * as vscode from "vscode";

import { findProgram } from "./search";

const PATIENCE_MS = 120_000;

export interface Ran {
  status: number;
  stdout: string;
  stderr: string;
}

export class MissingProgram extends Error {
  constructor() {
    super("The `ecluse` program was not found. Install it, or give its path in `ecluse.path`.");
  }
}

export function windowFolders(): string[] {
  const folders = vscode.workspace.workspaceFolders ?? [];
  return folders.filter(({ uri }) => uri.scheme === "file").map(({ uri }) => uri.fsPath);
}

export function program(): string | undefined {
  return findProgram({
    // Its scope is "machine", so VS Code ignores a workspace's value.
    setting: vscode.workspace.getConfiguration("ecluse").get("path", ""),
    path: process.env.PATH ?? "",
    home: homedir(),
    folders: windowFolders(),
  });
}

/** An exit status other than 0 is a result, since several commands answer by it. */
export function run(...parts: string[]): Promise<Ran> {
  const file = program();
  if (!file) return Promise.reject(new MissingProgram());
  // Outside the project, whose files would choose the Python of a version manager's shim.
  const options = { cwd: "/", timeout: PATIENCE_MS, maxBuffer: 64 << 20 };
  return new Promise((resolve, reject) => {
    const child = execFile(file, parts, options, (error, stdout, stderr) => {
      if (error && typeof error.code !== "number") reject(new Error(error.message));
      else resolve({ status: Number(error?.code ?? 0), stdout, stderr });
    });
    child.stdin?.end();
  });
}

export async function runForJson<Result>(...parts: string[]): Promise<Result> {
  const { stdout, stderr } = await run(...parts, "--json");
  if (!stdout.trim()) throw new Error(stderr.trim());
  return JSON.parse(stdout) as Result;
}
