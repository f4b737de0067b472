// End-to-end tests of the packaged extension, in order, in one window: `make -C editors test-vscode`.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { Window } = require("./window");

const VIGNETTE = `#pragma version(1)
#pragma rs_fp_relaxed
#pragma rsfront block_size(vignette, 32, 8)

float2 centre;
float falloff = 0.001f;

/** Darkens each pixel by its distance from the centre. */
uchar4 RS_KERNEL vignette(uchar4 in, uint32_t y, uint32_t x) {
    float4 colour = rsUnpackColor8888(in);
    colour.rgb *= exp(-falloff * distance((float2){x, y}, centre));
    return rsPackColorTo8888(colour);
}
`;
// On a busy machine, VS Code can miss what a task prints just before it ends.
const TASK = { label: "check", type: "shell", command: ".venv/bin/rsfront check closed.rs; sleep 3" };
const FILES = {
  "main.rs": "// #pragma version(1)\nfn main() {}\n",
  "vignette.rs": VIGNETTE,
  "new.rscript": "",
  "closed.rs": "#pragma version(1)\nint a = nope;\n",
  "ramp.cu": "RS_KERNEL float ramp(float v, int y, int x) { return v + x - y; }\n",
  ".vscode/tasks.json": JSON.stringify({ version: "2.0.0", tasks: [{ ...TASK, problemMatcher: "$rsfront" }] }),
};

const window = new Window();
const getKeyboard = () => window.page.keyboard;
before(() => window.start(FILES));
after(() => window.stop());

function reloadScript(text) {
  fs.writeFileSync(path.join(window.workspaceDirectory, "vignette.rs"), text);
  return window.runCommand("File: Revert File");
}

let failed = false;
function defineStep(name, body) {
  test(name, async (context) => {
    if (failed) return context.skip("an earlier step failed");
    await body().catch(async (error) => {
      failed = true;
      await window.saveFailureArtifacts();
      throw error;
    });
  });
}

defineStep("a script is detected by its pragmas, but no server starts before the workspace is trusted", async () => {
  await window.openFile("vignette.rs");
  await window.waitForLanguage("RenderScript");
  await window.page.waitForTimeout(2000);
  assert.equal(await window.page.getByText("rsfront was not found").count(), 0);
});

defineStep("a missing rsfront shows installation help", async () => {
  await window.runCommand("Workspaces: Manage Workspace Trust");
  await (await window.waitForText(".workspace-trust-editor .monaco-button", /^Trust/)).click();
  await window.waitForText(".notification-list-item", "pip install");
});

defineStep("rsfront is found in the workspace's environment", async () => {
  fs.symlinkSync(process.env.VENV, path.join(window.workspaceDirectory, ".venv"));
  await (await window.waitForText(".notification-list-item .monaco-button", "Try Again")).click();
  await window.waitForProblemCount(1);
  await getKeyboard().press("Escape");
  await window.runCommand("View: Close All Editors");
  await window.openFile("vignette.rs");
  await window.page.locator(".squiggly-error").waitFor({ state: "attached" });
});

defineStep("Rust files are ignored", async () => {
  await window.openFile("main.rs");
  await window.waitForLanguage("Rust");
  await window.waitForProblemCount(1);
});

defineStep("the grammar highlights RenderScript keywords like those of C", async () => {
  await window.openFile("vignette.rs");
  const getColor = async (word) =>
    (await window.waitForText(".view-line > span > span", word)).evaluate((span) => getComputedStyle(span).color);
  assert.equal(await getColor(/^\s*float4\s*$/), await getColor(/^\s*float\s*$/));
  assert.equal(await getColor(/RS_KERNEL/), await getColor(/^\s*float\s*$/));
  assert.notEqual(await getColor(/^\s*float4\s*$/), await getColor(/falloff/));
});

defineStep("a quick fix repairs the script", async () => {
  await window.goToPosition(9, 59);
  await getKeyboard().press("Control+.");
  await window.waitForText(".action-widget .monaco-list-row", "Reorder them as");
  await getKeyboard().press("Enter");
  await window.waitForText(".view-line", /uint32_t\sx,\suint32_t\sy/);
  await window.waitForProblemCount(0);
});

defineStep("kernel hover shows the launch details", async () => {
  await window.goToPosition(9, 20);
  await window.runCommand("Show or Focus Hover");
  const hover = await window.waitForText(".monaco-hover", "Kernel in slot 1");
  assert.match(await hover.innerText(), /32 x 8 threads/);
  await window.waitForText(".monaco-hover", /s\.vignette\(in_\)/);
  await getKeyboard().press("Escape");
});

defineStep("completion and diagnostics update during typing", async () => {
  await window.goToPosition(10, 43);
  await getKeyboard().type("\ncentre.", { delay: 60 });
  await window.waitForText(".suggest-widget .monaco-list-row", /^xy/);
  await getKeyboard().type("z = 0;", { delay: 60 });
  await window.runCommand("View: Focus Problems");
  await window.waitForText(".markers-panel .monaco-list-row", /rsfront.*\[Ln 11, /);
});

defineStep("the screenshot for the docs is taken", async () => {
  await window.openFile("vignette.rs");
  // A warning, since an error would hide the lane report.
  await reloadScript(VIGNETTE.replace("y, uint32_t x", "x, uint32_t y").replace("rs_fp_relaxed", "rs_fp_relaxd"));
  await window.waitForText(".markers-panel .monaco-list-row", "not a precision pragma");
  await window.runCommand("View: Toggle Primary Side Bar Visibility");
  await window.goToPosition(9, 20);
  await window.runCommand("Show or Focus Hover");
  await window.waitForText(".monaco-hover", /On this CPU: \d+ lanes/);
  await window.takeScreenshot("vscode");
  await getKeyboard().press("Escape");
  await reloadScript(VIGNETTE);
});

defineStep("the snippets produce a script with no diagnostics", async () => {
  await window.openFile("new.rscript");
  await window.waitForLanguage("RenderScript");
  for (const prefix of ["script", "kernel", "stencil", "reduction"]) {
    await window.runCommand("Snippets: Insert Snippet");
    await window.page.locator(".quick-input-box input").fill(prefix);
    await (await window.waitForText(".quick-input-list .monaco-list-row", new RegExp(`^${prefix}`))).click();
    await getKeyboard().press("Escape");
    await getKeyboard().press("Control+End");
    await getKeyboard().press("Enter");
  }
  await getKeyboard().press("Control+s");
  await window.waitForText(".tab.active:not(.dirty)", "new.rscript");
  const file = path.join(window.workspaceDirectory, "new.rscript");
  assert.match(fs.readFileSync(file, "utf8"), /version\(1\).*apply.*blur.*reduce\(sum\)/s);
  execFileSync(path.join(process.env.VENV, "bin/rsfront"), ["check", "-Wall", "-Werror", file]);
});

defineStep("the problem matcher reads the output of a task", async () => {
  await window.selectQuickPick("task check", "check");
  await window.waitForProblemCount(2);
  await window.runCommand("View: Focus Problems");
  await window.waitForText(".markers-panel .monaco-list-row", /`nope` is not declared.*undeclared.*\[Ln 2, Col 9\]/);
});

defineStep("a CUDA file keeps its language, and gets rsfront diagnostics", async () => {
  await window.openFile("ramp.cu");
  await window.waitForLanguage("CUDA C\\+\\+");
  await window.waitForProblemCount(3);
});
