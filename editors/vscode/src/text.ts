// Makes an agent's text safe to show: nothing in it can hide or reorder what is seen.

const UNSEEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const HARMLESS = " \ufe0e\ufe0f"; // the last two only choose how an emoji is drawn
const NAMED: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Spells out control characters, bidirectional marks and the like, as in `\u202e`. */
export function visible(text: string, keep = "\n\t"): string {
  return text.replace(UNSEEN, (character) => {
    if (HARMLESS.includes(character) || keep.includes(character)) return character;
    const code = (character.codePointAt(0) ?? 0).toString(16);
    return NAMED[character] ?? (code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`);
  });
}

/** Like `visible`, with line ends and tabs spelt out too, and cut to `limit` characters. */
export function oneLine(text: string, limit = Infinity): string {
  const shown = visible(text.slice(0, limit + 1), "");
  return shown.length <= limit ? shown : `${shown.slice(0, limit - 1)}…`;
}

/** For a quick pick or the status bar, which would draw `$(check)` as an icon. */
export function label(text: string, limit = 100): string {
  return oneLine(text, limit).replaceAll("$(", "\\$(");
}

/** An enumeration's value as people read it: `FLAG_GIT_PUSH` is `git-push`. */
export function word(value: string): string {
  return value.split("_").slice(1).join("-").toLowerCase();
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
