// Switching the mode of a session, or the default for new ones.

import { basename } from "node:path";

import * as vscode from "vscode";

import type { Connection } from "./daemon/connection";
import type { Mode, Session, SkipAnswers } from "./daemon/types";
import { MEANINGS } from "./meanings";
import { dialog } from "./notices";
import { count, label, word } from "./text";

/** Each with the answer that `skip` needs. The daemon checks them again. */
const SKIP_QUESTIONS = [
  ["disposable", "Is this machine disposable?", true],
  ["deletable", "Can it be deleted without consequence?", true],
  ["importantCode", "Is there important code here?", false],
] as const;

const DEFAULT_ITEM = "$(settings-gear) The default for new sessions";

/** Newest first. */
export function topSessions(connection: Connection): Session[] {
  const { sessions } = connection;
  return [...sessions.values()].filter((session) => !sessions.has(session.parentId)).reverse();
}

export async function switchMode(connection: Connection): Promise<void> {
  const sessions = topSessions(connection);
  const chosen = sessions.length > 1 ? await pickSessions(sessions) : sessions;
  if (chosen?.length) await switchSessions(connection, chosen);
  else if (chosen) await switchDefault(connection);
}

export async function switchSessions(connection: Connection, chosen: Session[]): Promise<void> {
  // The policy may have changed since the daemon last described them.
  const { sessions: open } = await connection.client.call("ListSessions", {});
  const sessions = open.filter(({ id }) => chosen.some((each) => each.id === id));
  const [first] = sessions;
  if (!first) throw new Error("The session has closed.");
  const permitted = first.permittedModes.filter((mode) =>
    sessions.every((each) => each.permittedModes.includes(mode)),
  );
  const current = sessions.every((each) => each.mode === first.mode) ? first.mode : undefined;
  const whose = sessions.length > 1 ? count(sessions.length, "session") : name(first);
  const items: ModeItem[] = [
    ...modeItems(permitted, current),
    { label: "", kind: vscode.QuickPickItemKind.Separator },
    { label: DEFAULT_ITEM },
  ];
  const picked = await vscode.window.showQuickPick(items, { title: `The mode of ${whose}` });
  if (!picked) return;
  const { mode } = picked;
  if (!mode) return switchDefault(connection);
  const skipAnswers = mode === "MODE_SKIP" ? await askSkipQuestions() : null;
  if (skipAnswers === undefined) return;
  for (const { id: sessionId } of sessions) {
    await connection.client.call("SetMode", { sessionId, mode, skipAnswers });
  }
}

/** Gives nothing if the person leaves, or gives an answer that rules `skip` out. */
export async function askSkipQuestions(): Promise<SkipAnswers | undefined> {
  const answers = { disposable: false, deletable: false, importantCode: true };
  for (const [step, [field, question, needed]] of SKIP_QUESTIONS.entries()) {
    // The refusing answer comes first, so that Enter alone never gets through.
    const answer = await vscode.window.showQuickPick(needed ? ["No", "Yes"] : ["Yes", "No"], {
      title: `${question} (${step + 1} of ${SKIP_QUESTIONS.length})`,
      placeHolder: "In the skip mode, nearly everything runs unasked.",
    });
    if (!answer) return undefined;
    answers[field] = answer === "Yes";
    if (answers[field] !== needed) {
      await dialog("The mode stays as it is.", "The skip mode is only for a disposable machine.");
      return undefined;
    }
  }
  return answers;
}

async function switchDefault(connection: Connection): Promise<void> {
  const { permittedModes, defaultMode } = await connection.refreshStatus();
  const storable = permittedModes.filter((mode) => mode !== "MODE_SKIP");
  const picked = await vscode.window.showQuickPick(modeItems(storable, defaultMode), {
    title: "The default mode, for new sessions in all projects",
  });
  if (picked) await connection.client.call("SetDefaultMode", { mode: picked.mode });
}

/** An empty list stands for the default. */
async function pickSessions(sessions: Session[]): Promise<Session[] | undefined> {
  const items = [
    { label: `All ${sessions.length} sessions in this window`, sessions },
    ...sessions.map((session) => ({
      label: name(session),
      description: `${word(session.mode)}, in ${label(basename(session.workspace))}`,
      sessions: [session],
    })),
    { label: DEFAULT_ITEM, sessions: [] },
  ];
  return (await vscode.window.showQuickPick(items, { title: "Whose mode?" }))?.sessions;
}

interface ModeItem extends vscode.QuickPickItem {
  mode?: Mode;
}

function modeItems(modes: Mode[], current: Mode | undefined): ModeItem[] {
  return modes.map((mode) => ({
    label: word(mode),
    iconPath: new vscode.ThemeIcon(mode === current ? "check" : "blank"),
    description: MEANINGS[mode],
    mode,
  }));
}

function name(session: Session): string {
  return label(session.client || "an agent", 60);
}
