// A file's contents before and after a change, as read-only files for the editor's diff view.

import { basename } from "node:path";

import * as vscode from "vscode";

import type { Input } from "../daemon/client";
import type { Connection } from "../daemon/connection";
import type { FileVersions } from "../daemon/types";
import { dialog } from "../notices";
import { oneLine, visible } from "../text";

/** Which change: a waiting request, an operation or a session. */
export type Source = Omit<Input<"GetFileVersions">, "path">;

interface Address {
  call: Input<"GetFileVersions">;
  side: "before" | "after";
  /** The editor keeps what it has read, and a session's changes go on. */
  asked: number;
}

const SCHEME = "ecluse";
const KEPT = 4; // the editor asks for each side's size, and then for its bytes

export class Versions implements vscode.FileSystemProvider {
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;
  private readonly recent = new Map<string, Promise<FileVersions | null>>();

  constructor(private readonly connection: Connection) {}

  register(): vscode.Disposable {
    const options = { isReadonly: true, isCaseSensitive: true };
    return vscode.workspace.registerFileSystemProvider(SCHEME, this, options);
  }

  async open(source: Source, path: string, what: string): Promise<void> {
    const [before, after] = sides(source, path);
    const versions = await this.fetch(addressOf(before));
    const isSame = versions?.before && versions.after?.equals(versions.before);
    const obstacle = isSame ? "Its text stays the same." : versions?.unavailable;
    if (obstacle) {
      await dialog("There is no diff to show.", `${oneLine(path)}: ${obstacle}`);
      return;
    }
    const title = `${oneLine(basename(path), 60)} (${what})`;
    // The focus stays, so that the next key still answers the request or moves in the list.
    await vscode.commands.executeCommand("vscode.diff", before, after, title, {
      preserveFocus: true,
    });
  }

  async openAll(source: Source, paths: string[], title: string): Promise<void> {
    const pairs = paths.map((path) => sides(source, path));
    const files = pairs.map(([before, after]) => [after, before, after]);
    await vscode.commands.executeCommand("vscode.changes", title, files);
  }

  /** A diff must not seem to wait for an answer once its request has gone. */
  async closeRequest(requestId: string): Promise<void> {
    const { tabGroups } = vscode.window;
    const isOfRequest = ({ input }: vscode.Tab) =>
      input instanceof vscode.TabInputTextDiff &&
      input.modified.scheme === SCHEME &&
      addressOf(input.modified).call.requestId === requestId;
    await tabGroups.close(tabGroups.all.flatMap(({ tabs }) => tabs).filter(isOfRequest), true);
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const size = (await this.readFile(uri)).length;
    return { type: vscode.FileType.File, ctime: 0, mtime: addressOf(uri).asked, size };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    let address, versions;
    try {
      address = addressOf(uri);
      versions = await this.fetch(address);
    } catch {
      // The daemon's words may quote an agent, and the editor would show them with links.
      throw vscode.FileSystemError.FileNotFound("Ecluse no longer has this change.");
    }
    if (versions?.unavailable) return Buffer.from(oneLine(versions.unavailable));
    const bytes = versions?.[address.side] ?? Buffer.alloc(0);
    if (!address.call.requestId) return bytes;
    return Buffer.from(visible(bytes.toString().replaceAll("\r\n", "\n")));
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readDirectory = refuse;
  createDirectory = refuse;
  writeFile = refuse;
  delete = refuse;
  rename = refuse;

  private fetch({ call, asked }: Address): Promise<FileVersions | null> {
    const key = JSON.stringify([call, asked]);
    const versions =
      this.recent.get(key) ??
      this.connection.client.call("GetFileVersions", call).then((result) => result.versions);
    this.recent.set(key, versions);
    for (const old of [...this.recent.keys()].slice(0, -KEPT)) this.recent.delete(old);
    return versions;
  }
}

function sides(source: Source, path: string): [vscode.Uri, vscode.Uri] {
  const asked = Date.now();
  const uri = (side: Address["side"]) =>
    vscode.Uri.from({
      scheme: SCHEME,
      path: `/${oneLine(path).replace(/^\/+/, "")}`,
      query: JSON.stringify({ call: { ...source, path }, side, asked } satisfies Address),
    });
  return [uri("before"), uri("after")];
}

function addressOf(uri: vscode.Uri): Address {
  return JSON.parse(uri.query) as Address;
}

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions();
}
