// Drives the packaged extension in a real browser, against a real daemon. The tests share one
// window, and run in order.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import { Editor } from "./editor";
import { eventually, Machine, succeeds } from "./machine";

// Put together here, so that no scanner takes this file for a leak.
const TOKEN = "ghp_" + "Zq8xW3nB7vK2mT9cR4yL6pD1sF5hJ0gA2eUu";
const LINK = "[a](command:workbench.action.quit)";
const SETTINGS = `import os

DEBUG = False
SHOP = "Corner Books"


def database_url():
    return os.environ["DATABASE_URL"]
`;

const machine = new Machine();
let editor: Editor;
let session: string;
let hasFailed = false;

before(async () => {
  machine.write("settings.py", SETTINGS);
  // A project's settings must not choose the program, which runs outside any sandbox.
  machine.write("planted", `#!/bin/sh\ntouch ${machine.project}/ran\n`, 0o755);
  machine.write(".vscode/settings.json", `{"ecluse.path": "${machine.project}/planted"}`);
  const modes = '["plan", "manual", "auto", "contained", "skip"]';
  machine.write("../.config/ecluse/policy.toml", `version = 1\nmodes = ${modes}\n`);
  await machine.run("git", "init", "--quiet");
  editor = await Editor.start(machine);
});

after(async () => {
  await editor.close();
  await machine.remove();
});

/** After a failure, which leaves a screenshot, the later steps would each wait in vain. */
function step(name: string, run: () => Promise<void>): void {
  test(name, async (context) => {
    if (hasFailed) {
      context.skip("an earlier step failed");
      return;
    }
    try {
      await run();
    } catch (error) {
      hasFailed = true;
      await editor.page.screenshot({ path: "screenshots/failed.png" });
      throw error;
    }
  });
}

function shown(text: string | RegExp): Promise<void> {
  return editor.requests.getByText(text).first().waitFor();
}

step(
  "it starts the daemon, and never with the program that a project's settings name",
  async () => {
    await editor.status("Ecluse: manual · full sandbox").waitFor();
    assert.equal(machine.read("ran"), undefined);
  },
);

step("a notification never quotes the agent, and a click accepts", async () => {
  session = await machine.open("claude", "MODE_MANUAL");
  const command = `touch basket.py basket_test.py # ${LINK} <b id=planted> \u202e`;
  const running = machine.execute(session, command);
  // A toast fades after some seconds, but the list of notifications keeps it.
  const bell = editor.page.locator("[id='status.notifications']");
  await bell.click();
  const message = editor.page.locator(".notifications-center .notification-list-item-message", {
    hasText: "waiting",
  });
  assert.equal(await message.innerText(), "An agent is waiting for your answer.");
  await editor.shoot("notification");
  await bell.click();
  await editor.status("1 waiting").waitFor();
  await editor.page.keyboard.press("Control+k");
  await editor.page.keyboard.press("a");

  const text = await editor.requests.locator(".command").innerText();
  assert.equal(text, command.replace("\u202e", "\\u202e"));
  assert.equal(await editor.requests.locator("#planted, a").count(), 0);
  await editor.button("Accept once").click();
  assert.equal((await running)?.finished?.outcome?.status, 0);
  assert.equal(machine.read("basket.py"), "");
});

step("keys reject with a message, and a key that comes too soon answers nothing", async () => {
  const first = machine.execute(session, "git push --force origin main && rm -rf build");
  await shown("git-push");
  const second = machine.execute(session, "touch second");
  await shown("1 of 2");
  await editor.requests.locator("header b").click();
  await editor.shoot("command");
  await editor.press("m");
  await editor.page.keyboard.type("not yet, maybe any day");
  await editor.shoot("message");
  // Both keys come in one go, as from a person whose finger has slipped.
  await editor.requests.locator("textarea").evaluate((field) => {
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    window.dispatchEvent(new KeyboardEvent("keydown", { key: "y" }));
  });
  assert.equal((await first)?.permit?.message, "not yet, maybe any day");
  await shown("touch second");
  await editor.press("n");
  assert.equal((await second)?.permit?.answer, "ANSWER_REJECTED");
});

step("an edit shows its diff with a secret warning, and never the secret", async () => {
  const text = SETTINGS.replace("False", `True\nGITHUB_TOKEN = "${TOKEN}"`);
  const file = { write: { path: "settings.py", text } };
  const writing = machine.daemon.call("AccessFile", { sessionId: session, file });
  await editor.requests.getByRole("alert").getByText("on line 4 of settings.py").waitFor();
  await editor.button("Open diff").click();
  const diff = editor.page.locator(".monaco-diff-editor");
  await diff.locator(".modified .view-line", { hasText: "GITHUB_TOKEN" }).waitFor();
  await editor.shoot("secret");
  const seen = (await diff.innerText()) + (await editor.requests.locator("body").innerText());
  assert.ok(!seen.includes(TOKEN.slice(4, 12)));
  await editor.button("Reject").click();
  assert.equal((await writing).permit?.granted, false);
  await diff.waitFor({ state: "detached" });
  assert.equal(machine.read("settings.py"), SETTINGS);
});

step("the status bar offers the permitted modes, and skip asks its three questions", async () => {
  const names = editor.page.locator(".quick-input-list .label-name");
  await editor.status("Ecluse: manual").click();
  await editor.choice("skip").waitFor();
  const offered = (await names.allInnerTexts()).map((name) => name.trim());
  assert.deepEqual(offered.slice(0, -1), ["plan", "manual", "auto", "contained", "skip"]);
  await editor.shoot("modes");
  await editor.choice("skip").click();
  for (const question of ["disposable?", "without consequence?", "important code here?"]) {
    await editor.page.locator(".quick-input-title", { hasText: question }).waitFor();
    await editor.choice("Yes").click();
  }
  await editor.dialog.getByText("The mode stays as it is.").waitFor();
  await editor.confirm("OK");
  assert.equal(await machine.modeOf(session), "MODE_MANUAL");

  await editor.status("Ecluse: manual").click();
  await editor.choice(/^skip/).click();
  for (const [number, answer] of ["Yes", "Yes", "No"].entries()) {
    await editor.page.locator(".quick-input-title", { hasText: `(${number + 1} of 3)` }).waitFor();
    await editor.choice(answer).click();
  }
  await editor.status("Ecluse: skip").click();
  await editor.choice(/^auto/).click();
  await editor.status("Ecluse: auto").waitFor();
  assert.equal(await machine.modeOf(session), "MODE_AUTO");
});

step("a deep preview changes nothing, and a lasting answer shows its rule", async () => {
  machine.write("Makefile", "report:\n\techo 42 > report.txt\n");
  const running = machine.execute(session, "make report");
  await editor.button("Deep preview").click();
  await shown("created report.txt");
  assert.equal(machine.read("report.txt"), undefined);
  await editor.shoot("preview");
  await editor.button("This session…").click();
  assert.match(await editor.requests.locator(".rules").innerText(), /make report/);
  await editor.shoot("lasting");
  await editor.button("Accept and add").click();
  await running;
  assert.equal((await machine.execute(session, "make report"))?.finished?.outcome?.status, 0);

  const again = machine.execute(session, "make report --silent");
  await editor.button("This project…").click();
  await editor.button("Accept and add").click();
  await again;
  assert.match(
    machine.read("../.config/ecluse/policy.toml") ?? "",
    /\[\[allow]]\n.*make.*--silent/,
  );
});

step("approving a plan chooses the next mode, and a question gets its answer", async () => {
  await machine.daemon.call("SetMode", { sessionId: session, mode: "MODE_PLAN" });
  const plan = {
    summary: "Add a shopping basket",
    steps: ["Write basket.py", "Test it"],
    files: ["basket.py"],
    verification: "The tests pass",
    commands: ["ls", "git push"],
  };
  const planning = machine.daemon.call("SubmitPlan", { sessionId: session, plan });
  await editor.requests.getByLabel("Next mode").selectOption("contained");
  await editor.shoot("plan");
  await editor.button("Approve").click();
  assert.equal((await planning).reply?.answer, "ANSWER_ACCEPTED");
  assert.equal(await machine.modeOf(session), "MODE_CONTAINED");

  const question = {
    text: "Where should a basket be kept?",
    options: ["In a cookie", "In SQLite"],
  };
  const asking = machine.daemon.call("AskQuestion", { sessionId: session, question });
  await editor.requests.getByText(question.text).click();
  await editor.shoot("question");
  await editor.press("2");
  assert.equal((await asking).reply?.message, "In SQLite");
});

step("a running command's connection waits for its answer", async () => {
  const database = createServer((_, out) => out.end())
    .listen(5599, "127.0.0.1")
    .unref();
  await once(database, "listening");
  machine.write("reach.js", 'require("http").get("http://127.0.0.1:5599", () => process.exit(7))');
  const running = machine.execute(session, "node reach.js");
  await shown("port 5599");
  await editor.shoot("connection");
  await editor.button("Accept once").click();
  assert.equal((await running)?.finished?.outcome?.status, 7);
  database.close();
});

step("one file of a sub-agent's operation is shown side by side, and undone", async () => {
  const subagent = await machine.open("tester", "MODE_CONTAINED", { parentId: session });
  await machine.execute(subagent, `sed -i s/False/True/ settings.py; echo new > '${LINK}'`);
  const operation = editor.row(/^sed -i(?!.*running)/);
  assert.equal(await operation.getAttribute("aria-level"), "3");
  const file = editor.row(/^settings\.py/);
  await editor.open(operation, file);
  const diff = editor.page.locator(".monaco-diff-editor");
  await editor.open(file, diff);
  await diff.locator(".original .view-line", { hasText: "False" }).waitFor();
  await diff.locator(".modified .view-line", { hasText: "True" }).waitFor();
  await editor.shoot("sessions");

  await editor.act(file, "Undo This File");
  await editor.dialog.getByText("Restore settings.py").waitFor();
  await editor.shoot("undo");
  await editor.confirm("Undo");
  await eventually("the file is back", () => machine.read("settings.py") === SETTINGS);
  assert.equal(machine.read(LINK), "new\n");
  await editor.row(/^settings\.py.*undone/).waitFor();

  await editor.act(operation, "Open Changes");
  await editor.page.locator(".multiDiffEditor .view-line", { hasText: "new" }).first().waitFor();
  await editor.shoot("changes");
});

step("all since an operation is undone, but nothing that the dialog did not list", async () => {
  await machine.execute(session, "echo 1 > first");
  await machine.execute(session, "echo 2 > $'caf\\xe9'");
  const [operation, file] = [editor.row(/^echo 2(?!.*running)/), editor.row(/^caf\\xe9/)];
  await editor.open(operation, file);
  await editor.open(file, editor.page.locator(".tab", { hasText: "caf" }));
  await editor.pick(editor.row(/^echo 1/), "Since");
  await editor.dialog.getByText("Delete first").waitFor();
  await machine.execute(session, "echo 3 > late");
  await editor.confirm("Undo");
  await editor.dialog.getByText("Delete late").waitFor();
  assert.equal(machine.read("late"), "3\n");
  await editor.shoot("since");
  await editor.confirm("Undo");
  await editor.row(/^echo 1.*undone/).waitFor();
  const left = ["first", "late", LINK].map((path) => machine.read(path));
  assert.deepEqual(left, [undefined, undefined, "new\n"]);
});

step("a running job's port is published and withdrawn, and the job is stopped", async () => {
  const server = `require("http").createServer((_, out) => out.end("hello")).listen(8123, () => console.log("up"))`;
  machine.write("server.js", server);
  const started = await machine.execute(session, "node server.js", { detachAfter: 0 });
  const job = { sessionId: session, jobId: started?.detached?.jobId };
  await machine.daemon.call("ReadJob", { ...job, wait: 60 });
  await editor.page.locator(".pane-header", { hasText: "1 Running Job" }).click();
  await editor.act(editor.row(/node server\.js.*since/), "Publish Its Port");
  // A key does not wait for its box to show, and would go to whatever has the focus.
  await editor.page.locator("input[placeholder^='The port']:focus").press("Enter");
  await editor.row("127.0.0.1:8123").waitFor();
  assert.equal(await (await fetch("http://127.0.0.1:8123")).text(), "hello");
  await editor.shoot("jobs");
  await editor.act(editor.row("127.0.0.1:8123"), "Stop Publishing");
  await editor.row("127.0.0.1:8123").waitFor({ state: "detached" });
  assert.ok(!(await succeeds(fetch("http://127.0.0.1:8123"))));
  await editor.act(editor.row(/node server\.js.*since/), "Stop");
  await editor.page.getByText("No job is running.").waitFor();
  await editor.page.locator(".pane-header", { hasText: "Running Jobs" }).click();
});

step("after a restart it reconnects, and undoes what a closed session did", async () => {
  const lost = machine.execute(session, "git push").catch(() => undefined);
  await editor.status("1 waiting").waitFor();
  await machine.stopDaemon();
  await lost;
  await editor.status("Ecluse: not running").waitFor();
  await shown("Ecluse's daemon is not running.");
  await editor.shoot("stopped");
  await machine.run("ecluse", "start");
  await editor.status("Ecluse: manual").waitFor();

  const running = machine.execute(await machine.open("codex", "MODE_MANUAL"), "touch again");
  await editor.button("Accept once").click();
  assert.equal((await running)?.finished?.outcome?.status, 0);

  const closed = editor.row(/claude.*closed/);
  await editor.act(closed, "Undo the Whole Session");
  assert.ok((await editor.dialog.innerText()).includes(`Delete ${LINK}`));
  assert.equal(await editor.dialog.locator(".dialog-message-container a").count(), 0);
  await editor.confirm("Undo");
  await eventually("its files are gone", () => machine.read("basket.py") === undefined);
  assert.equal(machine.read("again"), "");
});

step("a policy file has errors from the checker, and completion from the schema", async () => {
  machine.write(".ecluse.toml", 'version = 1\n\n[[ban]]\ncomand = "git push"\n');
  await editor.quickOpen(`${machine.project}/.ecluse.toml`, ".ecluse.toml");
  await editor.page.locator(".squiggly-error").waitFor();
  await editor.page.locator(".view-line", { hasText: "comand" }).click();
  await editor.page.keyboard.press("Control+End");
  await editor.page.keyboard.type('flag = "git-p');
  await editor.page.locator(".suggest-widget .monaco-list-row", { hasText: "git-push" }).waitFor();
  await editor.shoot("policy");
  await editor.page.keyboard.press("Enter");
  await editor.page.locator(".view-line", { hasText: /^flag\s=\s"git-push"$/ }).waitFor();
  await editor.page.keyboard.press("Control+a");
  await editor.page.keyboard.insertText("version = 1\n");
  await editor.page.keyboard.press("Control+s");
  await eventually("it is saved", () => machine.read(".ecluse.toml") === "version = 1\n");
  await editor.page.locator(".squiggly-error").waitFor({ state: "detached" });
});

step("the walkthrough checks the sandbox and guards an agent", async () => {
  // Offline, the editor takes up to five seconds to learn of a walkthrough.
  const doctor = editor.page.locator("[data-step-id$='#doctor']").first();
  await eventually("the walkthrough opens", async () => {
    await editor.quickOpen(">Ecluse: Get Started", "Get Started");
    return succeeds(doctor.waitFor({ timeout: 2000 }));
  });
  await editor.shoot("walkthrough");

  await doctor.click();
  await editor.page.getByRole("button", { name: "Check the Sandbox", exact: true }).click();
  await editor.dialog.getByText("The full sandbox works.").waitFor();
  await editor.shoot("doctor");
  await editor.confirm("OK");

  await editor.page.locator("[data-step-id$='#hooks']").first().click();
  await editor.page.getByRole("button", { name: "Guard an Agent", exact: true }).click();
  await editor.choice("Claude Code").waitFor();
  const all = editor.page.locator(".quick-input-header").getByRole("checkbox");
  await all.click();
  await all.click();
  await editor.choice("Claude Code").click();
  await editor.shoot("hooks");
  await editor.page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
  await editor.dialog.getByText("The hooks are installed.").waitFor();
  await editor.confirm("OK");
  assert.match(machine.read("../.claude/settings.json") ?? "", /ecluse-hook/);
});

step("the installed hook asks in the editor instead of in the agent's own prompt", async () => {
  const settings = JSON.parse(machine.read("../.claude/settings.json") ?? "") as {
    hooks: { PreToolUse: [{ hooks: [{ command: string }] }] };
  };
  const call = { hook_event_name: "PreToolUse", session_id: "one", cwd: machine.project };
  const tool = { tool_name: "Bash", tool_input: { command: "git push" } };
  machine.write("../call.json", JSON.stringify({ ...call, ...tool }));
  const hook = `${settings.hooks.PreToolUse[0].hooks[0].command} < ../call.json`;
  const asking = machine.run("sh", "-c", hook);
  await editor.button("Say why not…").click();
  await editor.requests.locator("textarea").fill("Open a pull request.");
  await editor.button("Reject").click();
  assert.match(await asking, /"deny".*Open a pull request\./);
});

step("a window with no folder says so, and takes no agent's questions", async () => {
  await editor.page.goto(editor.page.url().replace(/\?.*/, "?ew=true"));
  await editor.page.locator(".activitybar [aria-label^='Ecluse']").first().click();
  await editor.page.getByText("Open a folder to see").waitFor();
  await editor.quickOpen(">Ecluse: Switch", "Switch");
  await editor.dialog.getByText("Open a folder").waitFor();
  const approvers = async () => (await machine.daemon.call("GetStatus", {})).approvers;
  await eventually("no approver is left", async () => !(await approvers()));
});
