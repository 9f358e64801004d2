// Starts `reweave lsp` for rule files. All that it offers comes from the server.
"use strict";
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

// A message has room for one line, and a counterexample has many.
async function executeCommand(command, parameters, next) {
  const result = await next(command, parameters);
  if (result?.message.includes("\n")) {
    client.outputChannel.appendLine(result.message);
    client.outputChannel.show(true);
  }
  return result;
}

async function deactivate() {
  if (client?.isRunning()) await client.dispose();
}

function activate(context) {
  const watcher = vscode.workspace.createFileSystemWatcher("**/*.rules");
  const start = async () => {
    await deactivate();
    const command = vscode.workspace.getConfiguration("reweave").get("path");
    const options = { documentSelector: ["reweave"], synchronize: { fileEvents: watcher }, middleware: { executeCommand } };
    client = new LanguageClient("reweave", "Reweave", { command, args: ["lsp"] }, options);
    await client.start().catch(() => {
      vscode.window.showErrorMessage(`Could not start "${command} lsp". Put it on the PATH, or set reweave.path.`);
    });
  };
  context.subscriptions.push(
    watcher,
    vscode.commands.registerCommand("reweave.restart", start),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("reweave.path") && start()),
  );
  return start();
}

module.exports = { activate, deactivate };
