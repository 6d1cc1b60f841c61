const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("kb").get("path"), args: ["lsp"] };
  client = new LanguageClient("kb", server, { documentSelector: [{ language: "kb" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
