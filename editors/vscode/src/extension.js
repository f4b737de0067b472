// Detects RenderScript documents, and starts `rsfront lsp` when the first supported document is opened.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { findCommand } = require("./locate");

const PRAGMA_PATTERN = /^[ \t]*#[ \t]*pragma[ \t]+(version\b|rs[ \t_])/m;

// By language. CUDA has a separate server, with diagnostics only, so that it can run beside a C++ server.
const SERVERS = {
  renderscript: { name: "rsfront", flags: [], schemes: ["file", "untitled"] },
  "cuda-cpp": { name: "rsfront (CUDA)", flags: ["--diagnostics-only"], schemes: ["file"] },
};

const clients = new Map(); // by language, a promise of the client or of undefined
const outputChannels = new Map(); // by language; a channel outlives a restart
const detectedDocuments = new WeakSet(); // each is detected once, so that the user can change its language back

/** Rust, F# and shaders share these suffixes, so a file is RenderScript only if it has a pragma. */
function detectLanguage(document) {
  if (/\.[rf]s$/i.test(document.uri.path) && !detectedDocuments.has(document) && PRAGMA_PATTERN.test(document.getText())) {
    detectedDocuments.add(document);
    vscode.languages.setTextDocumentLanguage(document, "renderscript");
  }
}

function ensureClient({ languageId }) {
  if (Object.hasOwn(SERVERS, languageId) && vscode.workspace.isTrusted && !clients.has(languageId)) {
    clients.set(languageId, startClient(languageId));
  }
}

async function startClient(language) {
  const { name, flags, schemes } = SERVERS[language];
  const commandLine = await findCommand();
  if (!commandLine) {
    // Most CUDA projects do not use rsfront, so they get no warning.
    if (language === "renderscript") showInstallHelp();
    return undefined;
  }
  if (!outputChannels.has(language)) outputChannels.set(language, vscode.window.createOutputChannel(name, { log: true }));
  const [command, ...args] = commandLine;
  const client = new LanguageClient(
    "rsfront",
    name,
    { command, args: [...args, "lsp", ...flags] },
    {
      documentSelector: schemes.map((scheme) => ({ language, scheme })),
      outputChannel: outputChannels.get(language),
      // The default name is the problem matcher's owner, so a task would clear the server's diagnostics.
      diagnosticCollectionName: `rsfront-${language}`,
    },
  );
  // The client itself reports a failure to start.
  return client.start().then(
    () => client,
    () => undefined,
  );
}

async function showInstallHelp() {
  const configuredPath = vscode.workspace.getConfiguration("rsfront").get("path");
  const message = configuredPath
    ? "The setting rsfront.path does not name a working rsfront."
    : "rsfront was not found. Install it in this workspace's Python environment, " +
      "with `pip install PATH/TO/rsfront`, or name the program in the setting rsfront.path.";
  const choice = await vscode.window.showWarningMessage(message, "Try Again", "Open Setting");
  if (choice === "Try Again") await restartClients();
  if (choice === "Open Setting") await vscode.commands.executeCommand("workbench.action.openSettings", "rsfront.path");
}

async function stopClients() {
  const pendingClients = [...clients.values()];
  clients.clear();
  await Promise.allSettled(pendingClients.map(async (client) => (await client)?.dispose()));
}

async function restartClients() {
  await stopClients();
  vscode.workspace.textDocuments.forEach(ensureClient);
}

exports.activate = function (context) {
  const { workspace, commands } = vscode;
  const handleOpen = (document) => {
    detectLanguage(document);
    ensureClient(document);
  };
  context.subscriptions.push(
    workspace.onDidOpenTextDocument(handleOpen),
    workspace.onDidChangeTextDocument((event) => detectLanguage(event.document)),
    workspace.onDidGrantWorkspaceTrust(restartClients),
    workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("rsfront") && restartClients()),
    commands.registerCommand("rsfront.restart", restartClients),
  );
  workspace.textDocuments.forEach(handleOpen);
};

exports.deactivate = stopClients;
