// The parts that need no editor.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import manifest from "../package.json";
import { findProgram } from "../src/daemon/search";
import { describe, suggest } from "../src/policy/schema";
import { label, oneLine, visible } from "../src/text";
import { Delay, QUIET_MS } from "../src/webview/delay";

test("what would hide or reorder text is spelt out, and the rest stays", () => {
  const hidden = "a\x1b[2K\r\u202e\u200b\u00a0\u2028\u3164\u{e0041}\ud800";
  const spelt = "a\\u001b[2K\\r\\u202e\\u200b\\u00a0\\u2028\\u3164\\u{e0041}\\ud800";
  assert.equal(visible(hidden), spelt);
  assert.equal(visible("é 日本 ⚠️\n\t"), "é 日本 ⚠️\n\t");
  assert.equal(oneLine("a\nb", 3), "a\\…");
  assert.equal(label("$(check) safe"), "\\$(check) safe");
});

test("a run of early presses never gets through, and a pause does", () => {
  const delay = new Delay();
  assert.equal(delay.admits(1e6), false);
  delay.start(0);
  for (let now = 100; now <= 5000; now += 100) assert.equal(delay.admits(now), false);
  assert.equal(delay.admits(5000 + QUIET_MS), true);
});

test("the program is never taken from the window's folders, unless the setting names it", (t) => {
  const home = mkdtempSync(join(tmpdir(), "ecluse-"));
  t.after(() => rmSync(home, { recursive: true }));
  const [project, own, links] = [`${home}/shop/bin`, `${home}/.local/bin`, `${home}/links`];
  for (const folder of [project, own, links]) mkdirSync(folder, { recursive: true });
  for (const folder of [project, own]) writeFileSync(`${folder}/ecluse`, "", { mode: 0o755 });
  symlinkSync(`${project}/ecluse`, `${links}/ecluse`);
  const places = { setting: "", path: `.::${project}:${links}`, home, folders: [`${home}/shop`] };

  assert.equal(findProgram(places), `${own}/ecluse`);
  assert.equal(findProgram({ ...places, path: "", folders: [home] }), `${own}/ecluse`);
  assert.equal(findProgram({ ...places, setting: " ~/shop/bin/ecluse" }), `${project}/ecluse`);
  assert.equal(findProgram({ ...places, setting: "shop/bin/ecluse" }), undefined);
  assert.equal(findProgram({ ...places, setting: own }), undefined);
});

test("no workspace can change a setting", () => {
  const settings = Object.values(manifest.contributes.configuration.properties);
  assert.deepEqual(new Set(settings.map(({ scope }) => scope)), new Set(["machine"]));
});

const COMPLETIONS: [before: string, typed: string, offered: string[], notOffered: string[]][] = [
  ["version = 1\nmo", "mo", ["modes"], ["version", "command", "ban"]],
  ["version = 1\n[[", "[[", ["[[ban]]", "[[allow]]", "[limits]"], ["modes"]],
  ['[[ban]]\ncommand = "a = [b"\n', "", ["reason", "flag"], ["command", "waive", "modes"]],
  ["\ufeff[[allow]] # [[ban]]\r\n", "", ["waive"], []],
  ['[[ban]]\nflag = "git-', '"git-', ['"git-push"'], ["reason"]],
  ['modes = [\n  "plan", # first\n  ', "", ['"auto"'], ["version"]],
  ['modes = [\n  "plan",\n]\n', "", ["version"], ["modes", '"auto"']],
  ["[[ban]]\nexact = ", "", ["true", "false"], []],
  ['[[ban]]\naccess = ["read", ', "", ['"write"'], []],
  ['ban = [{ command = "x", ', "", ["reason"], ["version"]],
  ["[[ban]]\n# a com", "", [], ["command"]],
  ['[[ban]]\nreason = """\nno com', "", [], ["command"]],
];

for (const [before, typed, offered, notOffered] of COMPLETIONS) {
  test(`completion after ${JSON.stringify(before)}`, () => {
    const found = suggest(before);
    const texts = found.suggestions.map(({ text }) => text);
    assert.equal(found.typed, typed);
    const among = [...offered, ...notOffered].filter((text) => texts.includes(text));
    assert.deepEqual(among, offered);
  });
}

test("a hover gives the schema's words for a key", () => {
  assert.match(describe("[[ban]]\n", "exact") ?? "", /word for word/);
  assert.equal(describe("[[ban]]\n", "nonsense"), undefined);
});
