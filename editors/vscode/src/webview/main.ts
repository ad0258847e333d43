// The live queue, the request that is being read, and the keys that answer it.

import type { State } from "../daemon/connection";
import type { Preview } from "../daemon/types";
import { UNAVAILABLE } from "../meanings";
import type { Answer, Asked, FromWebview, ToWebview } from "../requests/messages";
import { oneLine } from "../text";
import { Answers } from "./answers";
import { content, previewed } from "./content";
import { Delay } from "./delay";
import { button, element } from "./dom";

declare function acquireVsCodeApi(): { postMessage(message: FromWebview): void };

interface Waiting extends Asked {
  preview?: Preview | string;
  /** An answer is on its way to the daemon. */
  isAnswered?: boolean;
}

const TICK_MS = 100;
const NOTICE_MS = 4000;
const PREVIEWING = "It is running on a throwaway copy of the project…";

const host = acquireVsCodeApi();
const queue = new Map<string, Waiting>();
// A click needs the request to have been in sight. A key needs the view to have had the focus too.
const clicks = new Delay();
const keys = new Delay();

let state: State = "connecting";
let current: { waiting: Waiting; answers: Answers; preview: HTMLElement } | undefined;
let ticker: number | undefined;
let noticeTimer: number | undefined;
let keyPress: KeyboardEvent | undefined;

const position = element("b", "");
const expiry = element("span", "dim");
const previous = button("‹", "", () => step(-1), "link");
const next = button("›", "", () => step(1), "link");
const header = element("header", "", position, previous, next, expiry);
const page = element("main", "");
const more = button("More below", "", () => page.scrollBy(0, page.clientHeight * 0.9), "more");
const notice = element("p", "notice");
const footer = element("footer", "");

function receive(message: ToWebview): void {
  const waiting = "id" in message ? queue.get(message.id) : undefined;
  switch (message.type) {
    case "state":
      state = message.state;
      break;
    case "added":
      if (!queue.has(message.request.id)) queue.set(message.request.id, message);
      break;
    case "removed":
      queue.delete(message.id);
      if (waiting?.isAnswered || (waiting && waiting === current?.waiting)) {
        const lead = waiting.isAnswered ? "" : "No longer waiting: ";
        tell(`${lead}${message.how}: ${waiting.request.summary}`);
      }
      break;
    case "failed":
      tell(`Your answer did not count: ${message.message}`, "error");
      if (waiting) waiting.isAnswered = false;
      break;
    case "previewed":
      if (waiting) showPreview(waiting, message.preview);
      break;
    case "revealed":
      pause();
  }
  settle();
}

function unanswered(): Waiting[] {
  return [...queue.values()].filter((each) => !each.isAnswered);
}

/** A request stays on screen while it waits, and while a message for it is being typed. */
function settle(): void {
  const stays = current && (unanswered().includes(current.waiting) || current.answers.isTyping);
  if (stays) draw();
  else show(unanswered()[0]);
}

function step(by: number): void {
  const all = unanswered();
  const target = current && !current.answers.isTyping && all[all.indexOf(current.waiting) + by];
  if (target) show(target);
}

function show(waiting: Waiting | undefined): void {
  clicks.close();
  keys.close();
  window.clearInterval(ticker);
  header.hidden = footer.hidden = !waiting;
  if (!waiting) {
    current = undefined;
    more.hidden = true;
    page.replaceChildren(element("p", "dim empty", UNAVAILABLE[state]));
    return;
  }
  const { id } = waiting.request;
  const answers = new Answers(waiting.request, waiting.modes, {
    admits,
    pause,
    answer: (answer) => send(waiting, answer),
    preview: () => askForPreview(waiting),
    stoppedTyping: settle,
  });
  const known = waiting.preview ?? waiting.request.preview;
  const preview = element("div", "", known && previewed(known));
  const shown = (current = { waiting, answers, preview });
  const openDiff = (path: string) => host.postMessage({ type: "diff", id, path });
  page.replaceChildren(content(waiting, preview, openDiff));
  page.scrollTop = 0;
  footer.replaceChildren(answers.root);
  ticker = window.setInterval(draw, TICK_MS);
  draw();
  requestAnimationFrame(() => {
    if (current === shown) for (const delay of [clicks, keys]) delay.start(performance.now());
  });
}

function draw(): void {
  if (!current) return;
  const all = unanswered();
  const index = all.indexOf(current.waiting);
  const left = Math.max(0, Math.round(current.waiting.request.expiresAt - Date.now() / 1000));
  setText(position, index < 0 ? "No longer waiting" : `${index + 1} of ${all.length}`);
  setText(expiry, `expires in ${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`);
  previous.disabled = index <= 0;
  next.disabled = index < 0 || index === all.length - 1;
  more.hidden = page.scrollTop + page.clientHeight >= page.scrollHeight - 12;
  const now = performance.now();
  footer.classList.toggle("takes-keys", keys.isOpen(now) && document.hasFocus());
  for (const each of footer.querySelectorAll(".guarded")) {
    each.ariaDisabled = String(!clicks.isOpen(now));
  }
}

function setText(node: HTMLElement, text: string): void {
  if (node.textContent !== text) node.textContent = text;
}

/** The time is the press's own: one that waited in line came before the request was drawn. */
function admits(click: UIEvent): boolean {
  const isKey = click.detail === 0;
  const pressedAt = (keyPress ?? click).timeStamp;
  if ((isKey ? keys : clicks).admits(pressedAt)) return true;
  tell("Ignored: this has only just appeared.", "warning");
  return false;
}

function pause(): void {
  for (const delay of [clicks, keys]) delay.extend(performance.now());
  draw();
}

function send(waiting: Waiting, answer: Answer): void {
  waiting.isAnswered = true;
  host.postMessage({ type: "answer", id: waiting.request.id, answer });
  show(unanswered()[0]);
}

function askForPreview(waiting: Waiting): void {
  if (waiting.preview === PREVIEWING) return;
  host.postMessage({ type: "preview", id: waiting.request.id });
  showPreview(waiting, PREVIEWING);
}

function showPreview(waiting: Waiting, preview: Preview | string): void {
  waiting.preview = preview;
  if (current?.waiting !== waiting) return;
  current.preview.replaceChildren(element("div", "", previewed(preview)));
  current.preview.scrollIntoView();
}

function tell(text: string, className = ""): void {
  notice.className = `notice ${className}`;
  notice.textContent = notice.title = oneLine(text, 500);
  window.clearTimeout(noticeTimer);
  if (text && className !== "error") noticeTimer = window.setTimeout(() => tell(""), NOTICE_MS);
}

function onKey(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) {
    keys.extend(event.timeStamp); // the next key may be the rest of one of the editor's chords
    return;
  }
  const key = event.key === "Escape" ? "Esc" : event.key.toLowerCase();
  if (
    event.target instanceof Element &&
    event.target.matches("textarea, select") &&
    key !== "Esc"
  ) {
    return;
  }
  // Someone who is still typing, and has not seen the focus move, never reaches an answer.
  const target = [...document.querySelectorAll("button")].find(
    ({ dataset }) => dataset.key === key,
  );
  if (!target?.matches(".guarded") && !keys.isOpen(event.timeStamp)) keys.extend(event.timeStamp);
  if (event.repeat && (target || key === "enter" || key === " ")) {
    event.preventDefault();
    keys.extend(event.timeStamp);
  } else if (target) {
    event.preventDefault();
    keyPress = event;
    target.click();
    keyPress = undefined;
  } else if (key === "d") unfold();
  else if (key === "arrowleft" || key === "k") step(-1);
  else if (key === "arrowright" || key === "j") step(1);
}

function unfold(): void {
  for (const each of page.querySelectorAll<HTMLElement>(".unfold")) each.click();
  const detail = page.querySelector("details");
  if (detail?.toggleAttribute("open")) detail.scrollIntoView({ block: "nearest" });
}

previous.ariaLabel = previous.title = "Previous request";
next.ariaLabel = next.title = "Next request";
notice.role = "status";
page.tabIndex = 0;
document.body.append(header, page, more, footer, notice);
window.addEventListener("message", (event: MessageEvent<ToWebview>) => receive(event.data));
window.addEventListener("keydown", onKey);
window.addEventListener("focus", () => {
  keys.extend(performance.now());
  draw();
  if (document.activeElement === document.body) page.focus({ preventScroll: true });
});
show(undefined);
host.postMessage({ type: "ready" });
