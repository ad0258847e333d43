import type * as vscode from "vscode";

/** By name, since VS Code knows no TOML without another extension. */
export const POLICY_FILES: vscode.DocumentFilter[] = [
  "**/.ecluse.toml",
  "**/ecluse/policy.toml",
  "**/ecluse/policy.d/*.toml",
].map((pattern) => ({ scheme: "file", pattern }));
