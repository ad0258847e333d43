// Where the `ecluse` program is.

import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join, relative } from "node:path";

export interface Places {
  setting: string;
  path: string;
  home: string;
  /** The window's folders. */
  folders: readonly string[];
}

/**
 * The search passes over the window's folders, where an agent can write: an editor that was
 * started with a project's `.venv/bin` on its PATH must not run what is put there.
 */
export function findProgram({ setting, path, home, folders }: Places): string | undefined {
  if (setting.trim()) {
    return [setting.trim().replace(/^~(?=\/)/, () => home)].find(isProgram);
  }
  // No agent's workspace can be the home folder or hold it.
  const projects = folders.map(real).filter((folder) => !isWithin(real(home), folder));
  const isInProject = (each: string) => projects.some((folder) => isWithin(real(each), folder));
  return [...path.split(delimiter), join(home, ".local/bin")]
    .filter((folder) => !isInProject(folder))
    .map((folder) => join(folder, "ecluse"))
    .find((program) => isProgram(program) && !isInProject(program));
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return isAbsolute(path) && statSync(path).isFile();
  } catch {
    return false;
  }
}

function isWithin(path: string, folder: string): boolean {
  return relative(folder, path).split("/")[0] !== "..";
}

function real(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
