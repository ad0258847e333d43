// The packaged extension in code-server, in Chromium.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";

import {
  type Browser,
  chromium,
  type FrameLocator,
  type Locator,
  type Page,
} from "playwright-core";

import { eventually, type Machine, PATIENCE_MS, succeeds } from "./machine";

const SETTINGS = {
  "extensions.autoCheckUpdates": false,
  "chat.disableAIFeatures": true,
  "files.autoSave": "off", // or a slow run would save half-typed text
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  "window.autoDetectColorScheme": true,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.hover.delay": 1e6, // a tooltip would cover the next row
  "workbench.reduceMotion": "on",
};

export class Editor {
  readonly requests: FrameLocator;
  readonly dialog: Locator;

  private constructor(
    readonly page: Page,
    private readonly browser: Browser,
    private readonly server: ChildProcess,
  ) {
    this.requests = page
      .frameLocator("iframe.webview[src*='webviewView']")
      .frameLocator("#active-frame");
    this.dialog = page.locator(".monaco-dialog-box");
  }

  static async start(machine: Machine): Promise<Editor> {
    const data = join(machine.root, "editor");
    machine.write(join(data, "User/settings.json"), JSON.stringify(SETTINGS));
    const folders = ["--user-data-dir", data, "--extensions-dir", join(data, "extensions")];
    const env = { ...machine.environment, EXTENSIONS_GALLERY: "{}" };
    const launching = chromium.launch({
      executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    });
    execFileSync("code-server", [...folders, "--install-extension", resolve("dist/ecluse.vsix")], {
      env,
    });
    const options =
      "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check " +
      "--disable-workspace-trust --disable-proxy --reconnection-grace-time 1";
    const server = spawn("code-server", [...folders, ...options.split(" ")], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    let said = "";
    server.stdout.on("data", (data: Buffer) => (said += data.toString()));
    const address = () => /http:\/\/127\.0\.0\.1:\d+\//.exec(said)?.[0];
    await eventually("code-server listens", address);
    const browser = await launching;
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, locale: "en-GB" });
    page.setDefaultTimeout(PATIENCE_MS);
    await page.goto(`${address() ?? ""}?folder=${machine.project}`);
    return new Editor(page, browser, server);
  }

  status(text: string | RegExp): Locator {
    return this.page.locator(".statusbar-item", { hasText: text });
  }

  /** A button of the Requests view, once it takes clicks. */
  button(name: string): Locator {
    return this.requests.getByRole("button", { name, exact: true, disabled: false });
  }

  row(text: string | RegExp): Locator {
    return this.page.locator(".sidebar .monaco-list-row", { hasText: text });
  }

  /** Presses one of the icons that a row shows under the pointer. */
  async act(row: Locator, action: string): Promise<void> {
    const icon = row.getByRole("button", { name: action, includeHidden: true });
    // A refresh can move the row from under the pointer at any moment.
    await eventually(`the row shows ${action}`, async () => {
      await row.hover();
      return icon.isVisible();
    });
    await icon.dispatchEvent("click");
  }

  /** The editor drops a click on a row that it is redrawing, so this clicks until `shows` is there. */
  async open(row: Locator, shows: Locator): Promise<void> {
    await eventually("the row opens", async () => {
      if ((await row.getAttribute("aria-expanded")) !== "true") await row.click();
      return succeeds(shows.waitFor({ timeout: 5000 }));
    });
  }

  /** Chooses from a row's context menu, which ignores clicks for a moment but takes keys at once. */
  async pick(row: Locator, item: string): Promise<void> {
    await row.click({ button: "right" });
    await this.page.getByRole("menuitem", { name: item }).hover();
    await this.page.keyboard.press("Enter");
  }

  async confirm(name: string): Promise<void> {
    await this.dialog.getByRole("button", { name, exact: true }).click();
  }

  choice(text: string | RegExp): Locator {
    return this.page.locator(".quick-input-list .monaco-list-row", { hasText: text });
  }

  async quickOpen(typed: string, choice: string): Promise<void> {
    await this.page.locator(".command-center-center").click();
    await this.page.locator(".quick-input-box input").fill(typed);
    await this.choice(choice).first().click();
  }

  /** Presses a key in the Requests view, once that takes keys. */
  async press(key: string): Promise<void> {
    await this.requests.locator("footer.takes-keys").waitFor();
    await this.page.keyboard.press(key);
  }

  /** With SCREENSHOTS set, saves the window in a light and in a dark theme. */
  async shoot(name: string): Promise<void> {
    if (!process.env.SCREENSHOTS) return;
    for (const [colorScheme, theme] of [
      ["dark", "vs-dark"],
      ["light", "vs"],
    ] as const) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.locator(`.monaco-workbench.${theme}`).waitFor();
      await this.page.waitForTimeout(1000); // webviews follow the theme in their own time
      await this.page.screenshot({ path: `screenshots/${name}-${colorScheme}.png` });
    }
  }

  async close(): Promise<void> {
    await this.browser.close();
    const ended = once(this.server, "exit");
    if (this.server.pid) process.kill(-this.server.pid, "SIGKILL");
    await ended;
  }
}
