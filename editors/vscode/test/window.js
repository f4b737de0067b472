// A real VS Code window with the packed extension: code-server, shown in headless Chromium.

const { execFileSync, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { chromium } = require("playwright-core");

const OUTPUT_DIRECTORY = path.join(__dirname, "../../output");
const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.hover.above": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "security.workspace.trust.startupPrompt": "never",
  "terminal.integrated.gpuAcceleration": "off",
  "telemetry.telemetryLevel": "off",
};

function writeFile(file, text) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
}

/** Wait for code-server to print the URL that it listens on. */
function waitForServerUrl(server) {
  return new Promise((resolve, reject) => {
    let output = "";
    server.stdout.on("data", (text) => {
      output += text;
      const match = /listening on (http:\S+)\s/.exec(output);
      if (match) resolve(match[1]);
    });
    server.on("exit", () => reject(new Error(`code-server ended: ${output}`)));
  });
}

class Window {
  /** `files` maps each file name in the workspace to its text. */
  async start(files) {
    this.root = fs.mkdtempSync(path.join(os.tmpdir(), "rsfront-vscode-"));
    this.workspaceDirectory = path.join(this.root, "mes filtres");
    for (const [name, text] of Object.entries(files)) writeFile(path.join(this.workspaceDirectory, name), text);
    writeFile(path.join(this.root, "data/User/settings.json"), JSON.stringify(SETTINGS));

    // The extension must find rsfront unaided, and the window must not contact a marketplace.
    const password = randomUUID();
    const env = { ...process.env, PASSWORD: password, XDG_DATA_HOME: this.root, EXTENSIONS_GALLERY: "{}" };
    for (const name of ["VIRTUAL_ENV", "CONDA_PREFIX", "NODE_TEST_CONTEXT", "VSCODE_IPC_HOOK_CLI"]) delete env[name];
    const directories = env.PATH.split(path.delimiter);
    env.PATH = directories.filter((directory) => !fs.existsSync(path.join(directory, "rsfront"))).join(path.delimiter);

    const pathFlags = ["--config", path.join(this.root, "config.yaml"), "--user-data-dir", path.join(this.root, "data")];
    execFileSync("code-server", [...pathFlags, "--install-extension", path.join(__dirname, "../rsfront.vsix")], { env });
    const offlineFlags = ["--disable-telemetry", "--disable-update-check"];
    this.server = spawn("code-server", [...pathFlags, ...offlineFlags, "--bind-addr", "127.0.0.1:0"], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    const url = await waitForServerUrl(this.server);

    this.browser = await chromium.launch({
      executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-quic"],
    });
    this.page = await this.browser.newPage({ viewport: { width: 1100, height: 800 } });
    this.page.setDefaultTimeout(Number(process.env.TIMEOUT_SECONDS ?? 60) * 1000);
    await this.page.route((requestUrl) => requestUrl.origin !== new URL(url).origin, (route) => route.abort());
    await this.page.request.post(`${url}login`, { form: { password } });
    await this.page.goto(`${url}?folder=${encodeURIComponent(this.workspaceDirectory)}`);
    await this.page.locator(".explorer-folders-view .monaco-list-row").first().waitFor();
  }

  async stop() {
    await this.browser?.close();
    if (this.server?.exitCode === null) {
      process.kill(-this.server.pid);
      await once(this.server, "exit");
    }
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Wait for a visible element that matches `selector` and contains `text`. */
  async waitForText(selector, text) {
    const element = this.page.locator(selector).filter({ hasText: text, visible: true }).first();
    await element.waitFor();
    return element;
  }

  async selectQuickPick(query, row) {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(query);
    await (await this.waitForText(".quick-input-list .monaco-list-row", row)).click();
  }

  runCommand(title) {
    return this.selectQuickPick(`>${title}`, title);
  }

  async openFile(name) {
    await this.selectQuickPick(name, name);
    await this.page.locator(`.monaco-editor.focused[data-uri$="${name}"]`).waitFor();
  }

  goToPosition(line, column) {
    return this.selectQuickPick(`:${line}:${column}`, `line ${line}`);
  }

  waitForLanguage(name) {
    return this.waitForText("#status\\.editor\\.mode", new RegExp(`^\\s*${name}\\s*$`));
  }

  waitForProblemCount(count) {
    const label = count ? `Errors: ${count}` : "No Problems";
    return this.page.locator(`#status\\.problems[aria-label="${label}"]`).waitFor();
  }

  takeScreenshot(name) {
    return this.page.screenshot({ path: path.join(OUTPUT_DIRECTORY, `${name}.png`) });
  }

  async saveFailureArtifacts() {
    await this.takeScreenshot("failure");
    fs.cpSync(path.join(this.root, "data/logs"), path.join(OUTPUT_DIRECTORY, "logs"), { recursive: true });
  }
}

module.exports = { Window };
