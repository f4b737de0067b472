// Finds the rsfront installation for the workspace.

const { execFile } = require("node:child_process");
const path = require("node:path");
const vscode = require("vscode");

const INTERPRETER_PATHS = process.platform === "win32" ? ["Scripts/python.exe", "python.exe"] : ["bin/python"];

/** The interpreter that the Python extension has selected, if that extension is installed. */
async function getSelectedInterpreter() {
  const api = await vscode.extensions.getExtension("ms-python.python")?.activate();
  const selected = api?.environments?.getActiveEnvironmentPath(vscode.workspace.workspaceFolders?.[0]);
  return selected && (await api.environments.resolveEnvironment(selected))?.executable.uri?.fsPath;
}

/** Each command that might run rsfront, as an argument list, in order of preference. */
async function listCandidateCommands() {
  const directories = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const configuredPath = vscode.workspace.getConfiguration("rsfront").get("path");
  if (configuredPath) {
    return [[path.basename(configuredPath) === configuredPath ? configuredPath : path.resolve(directories[0] ?? "", configuredPath)]];
  }
  const environments = [
    ...directories.flatMap((directory) => [".venv", "venv", "env"].map((name) => path.join(directory, name))),
    ...[process.env.VIRTUAL_ENV, process.env.CONDA_PREFIX].filter(Boolean),
  ];
  const interpreters = [
    await getSelectedInterpreter().catch(() => undefined),
    ...environments.flatMap((root) => INTERPRETER_PATHS.map((name) => path.join(root, name))),
  ];
  // -P keeps the workspace's own files from being imported in place of rsfront's.
  return [...interpreters.filter(Boolean).map((python) => [python, "-P", "-m", "rsfront"]), ["rsfront"]];
}

function isWorkingCommand([program, ...args]) {
  return new Promise((resolve) => {
    execFile(program, [...args, "--version"], { timeout: 20000 }, (error, output) =>
      resolve(!error && output.startsWith("rsfront ")),
    );
  });
}

/** The argument list of the first command that runs rsfront, or undefined. */
exports.findCommand = async function () {
  for (const command of await listCandidateCommands()) {
    if (await isWorkingCommand(command)) return command;
  }
};
