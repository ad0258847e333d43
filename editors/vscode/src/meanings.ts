import type { State } from "./daemon/connection";
import type { Mode } from "./daemon/types";

/** What each mode lets run unasked. */
export const MEANINGS: Record<Mode, string> = {
  MODE_UNSPECIFIED: "",
  MODE_PLAN: "The agent only reads, and proposes a plan",
  MODE_MANUAL: "Asks about every command and edit",
  MODE_ALLOWLIST: "Reads and your allowlist run unasked",
  MODE_AUTO: "Edits in the project run unasked too",
  MODE_CONTAINED: "Builds and tests run unasked too, in the sandbox",
  MODE_AUTONOMOUS: "All that can be undone runs unasked",
  MODE_SKIP: "Only system and organisation bans hold",
};

/** Why there is no request to show, or no daemon to call. */
export const UNAVAILABLE: Record<State, string> = {
  connected: "Nothing is waiting.",
  connecting: "Looking for the daemon…",
  stopped: "Ecluse's daemon is not running.",
  missing: "Ecluse was not found.",
  "no-folder": "Open a folder to answer the agents that work in it.",
};
