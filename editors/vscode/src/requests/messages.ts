// What the extension and its webview say to each other.

import type { State } from "../daemon/connection";
import type { Mode, Offer, Preview, Request } from "../daemon/types";

export interface Asked {
  request: Request;
  /** Where it would run, from the home folder. */
  place: string;
  /** The modes that approving a plan may lead to. */
  modes: Mode[];
}

export type ToWebview =
  | { type: "state"; state: State }
  | ({ type: "added" } & Asked)
  | { type: "removed"; id: string; how: string }
  /** An answer was not sent, or did not count. */
  | { type: "failed"; id: string; message: string }
  | { type: "previewed"; id: string; preview: Preview | string }
  /** The view has come into sight. */
  | { type: "revealed" };

export interface Answer {
  accept: boolean;
  message?: string;
  remember?: Offer["remember"];
  mode?: Mode;
}

export type FromWebview =
  | { type: "ready" }
  | { type: "answer"; id: string; answer: Answer }
  | { type: "preview"; id: string }
  | { type: "diff"; id: string; path: string };
