// A request as a person reads it. An agent's words stand only below our headings, never as one.

import type {
  Diff,
  Finding,
  Plan,
  Preview,
  Request,
  Verdict,
  WrittenSecret,
} from "../daemon/types";
import type { Asked } from "../requests/messages";
import { count, oneLine, visible, word } from "../text";
import { button, type Child, element } from "./dom";

const FOLDED_LINES = 200;
const FOLDED_CHARACTERS = 20_000;
const MAX_MARKED = 100;
const DIFF_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
const TITLES: Record<Request["topic"], string> = {
  TOPIC_UNSPECIFIED: "Request",
  TOPIC_COMMAND: "Command",
  TOPIC_FILE: "File request",
  TOPIC_TOOL: "Tool call",
  TOPIC_PLAN: "Plan",
  TOPIC_QUESTION: "Question",
  TOPIC_CONNECTION: "Connection",
};

/** `preview` is the place where a deep preview will go. */
export function content(
  { request, place }: Asked,
  preview: HTMLElement,
  openDiff: (path: string) => void,
): HTMLElement {
  const { verdict, plan } = request;
  const findings = verdict?.findings ?? [];
  const asker = request.chain.map((name) => oneLine(name || "an agent", 60)).join(" › ");
  const height = request.command.trimEnd().split("\n").length; // blank lines can push code out of sight
  const ids = `request ${request.id}\nsession ${request.sessionId}`;
  return element(
    "article",
    "",
    element(
      "p",
      "dim",
      element("b", "", asker),
      ` in ${oneLine(place)}, ${word(request.mode)} mode`,
    ),
    secrets(request.secrets),
    section(
      TITLES[request.topic] + (height > 1 ? `, ${count(height, "line")}` : ""),
      subject(request),
    ),
    verdict && element("p", "reason", oneLine(verdict.reason)),
    !plan && section("Accepting gives", lines(request.grants, "grants")),
    section("Findings", list(findings.map(finding))),
    section("It runs", lines(request.runs, "code")),
    section("Files", lines(request.targets, "code")),
    plan && planned(plan, request),
    request.diffs.map((diff, index) => change(diff, index ? "" : "v", openDiff)),
    preview,
    element(
      "details",
      "",
      element("summary", "", "Detail", element("kbd", "", "d")),
      element("pre", "dim", visible(`${request.detail}\n${ids}`.trim())),
    ),
  );
}

export function previewed(preview: Preview | string): Child[] {
  if (typeof preview === "string" || preview.unavailable) {
    const words = typeof preview === "string" ? preview : preview.unavailable;
    return [section("Deep preview", element("p", "", visible(words)))];
  }
  const changes = preview.changes.map(({ action, path }) => `${word(action)} ${path}`);
  const ran = `On a throwaway copy it exited with status ${preview.exitStatus ?? "unknown"}`;
  return [
    section(
      "Deep preview",
      element("p", "", `${ran}, and changed ${count(changes.length, "path")}.`),
    ),
    secrets(preview.secrets),
    section("It started", lines(preview.programs, "code")),
    section("The sandbox refused it", lines(preview.refused)),
    section("It changed", lines(changes, "code")),
    preview.diff && folded(preview.diff, coloured),
  ];
}

function subject({ plan, question, topic, summary, command, verdict }: Request): Child[] {
  const words = plan?.summary ?? question?.text;
  if (words !== undefined) return [folded(words, (text) => element("p", "words", visible(text)))];
  const findings = topic === "TOPIC_COMMAND" ? (verdict?.findings ?? []) : [];
  return [
    topic === "TOPIC_CONNECTION" && element("p", "words", oneLine(summary)),
    folded(command, (text) => marked(text, findings)),
  ];
}

/** The command, with the place of each finding underlined. Spans count code points. */
function marked(command: string, findings: Finding[]): HTMLElement {
  const characters = Array.from(command);
  const isMarked = new Uint8Array(characters.length);
  for (const { span } of findings.slice(0, MAX_MARKED))
    isMarked.fill(1, span?.start, span?.end ?? 0);
  const parts: Child[] = [];
  for (let start = 0, end = 1; start < characters.length; end++) {
    if (isMarked[end] === isMarked[start]) continue;
    const text = visible(characters.slice(start, end).join(""));
    parts.push(isMarked[start] ? element("mark", "", text) : text);
    start = end;
  }
  return element("pre", "command", parts);
}

function finding({ flag, message, script }: Finding): Child[] {
  const where = script && ` (in ${oneLine(script)})`;
  return [element("span", "flag", word(flag)), ` ${oneLine(message)}${where}`];
}

function planned(plan: Plan, request: Request): Child[] {
  const commands = plan.commands.map((each, index) => judged(each, request.planVerdicts[index]));
  const steps = plan.steps.map((step) => [oneLine(step)]);
  return [
    section("Steps", list(steps, "", "ol")),
    section("It needs", lines(plan.dependencies)),
    section("How it is checked", plan.verification && element("p", "", visible(plan.verification))),
    section(`Commands, as ${word(request.nextMode)} would decide`, list(commands)),
  ];
}

function judged(command: string, verdict: Verdict | undefined): Child[] {
  const decision = verdict && word(verdict.decision);
  return [
    decision && element("span", `flag ${decision}`, decision),
    element("code", "", ` ${oneLine(command)}`),
    verdict && decision !== "allow" && element("div", "dim", oneLine(verdict.reason)),
  ];
}

/** It is shown here too, since the diff editor hides changes of indentation by default. */
function change(diff: Diff, key: string, open: (path: string) => void): Child {
  if (!diff.text) return undefined;
  return section("Change", [
    element(
      "div",
      "file",
      element("code", "", oneLine(diff.path)),
      element("span", "dim", `+${diff.added} −${diff.removed}`),
      !diff.binary && button("Open diff", key, () => open(diff.path), "link"),
    ),
    folded(diff.text.replace(/^--- .*\n\+\+\+ .*\n/, ""), coloured),
    diff.cut && element("p", "alarm", "This diff leaves some of the change out."),
  ]);
}

function coloured(diff: string): HTMLElement {
  const rows = visible(diff.replace(/\n$/, "")).split("\n");
  return element(
    "pre",
    "diff",
    rows.map((row) => element("div", DIFF_CLASSES[row.charAt(0)] ?? "", row)),
  );
}

function secrets(found: WrittenSecret[]): Child {
  if (!found.length) return undefined;
  const places = found.map(
    ({ kind, line, path }) => `${kind} on line ${line} of ${path || "the request"}`,
  );
  const warning = element("div", "alarm", element("b", "", "This seems to hold a secret"));
  warning.role = "alert";
  warning.append(lines(places) ?? "");
  return warning;
}

/** A very long text is cut, with a warning that unfolds it. */
function folded(text: string, draw: (text: string) => HTMLElement): HTMLElement {
  const start = text.slice(0, FOLDED_CHARACTERS).split("\n", FOLDED_LINES).join("\n");
  const whole = element("div", "", draw(start));
  if (text.slice(start.length).trim()) {
    const warning = `Show ${count(text.length - start.length, "more character")}`;
    whole.append(button(warning, "", () => whole.replaceChildren(draw(text)), "alarm unfold"));
  }
  return whole;
}

function section(title: string, body: Child | Child[]): Child {
  return body && element("section", "", element("h2", "", title), body);
}

function lines(texts: string[], className = ""): HTMLElement | undefined {
  const items = texts.map((text) => [oneLine(text)]);
  return list(items, className);
}

function list(items: Child[][], className = "", tag: "ul" | "ol" = "ul"): HTMLElement | undefined {
  const rows = items.map((item) => element("li", "", item));
  return rows.length ? element(tag, className, rows) : undefined;
}
