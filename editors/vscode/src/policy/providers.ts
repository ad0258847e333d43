// Completion and hovers in policy files.

import * as vscode from "vscode";

import { POLICY_FILES } from "./files";
import { describe, suggest } from "./schema";

const KINDS = {
  table: vscode.CompletionItemKind.Struct,
  key: vscode.CompletionItemKind.Property,
  value: vscode.CompletionItemKind.EnumMember,
};

export function assistWithPolicies(): vscode.Disposable {
  const { languages } = vscode;
  return vscode.Disposable.from(
    languages.registerCompletionItemProvider(POLICY_FILES, { provideCompletionItems }, "[", '"'),
    languages.registerHoverProvider(POLICY_FILES, { provideHover }),
  );
}

function provideCompletionItems(
  document: vscode.TextDocument,
  cursor: vscode.Position,
): vscode.CompletionItem[] {
  const { typed, suggestions } = suggest(textBefore(document, cursor));
  // The editor may have closed the quote or the brackets already.
  const rest = document.lineAt(cursor).text.slice(cursor.character);
  const closing = typed.startsWith("[") ? /^\]*/ : typed.startsWith('"') ? /^"?/ : /^/;
  const end = cursor.translate(0, closing.exec(rest)?.[0].length);
  const range = new vscode.Range(cursor.translate(0, -typed.length), end);
  return suggestions.map(({ kind, text, description }) => ({
    label: text,
    kind: KINDS[kind],
    insertText: kind === "key" && !rest.includes("=") ? `${text} = ` : text,
    documentation: description,
    range,
  }));
}

function provideHover(
  document: vscode.TextDocument,
  place: vscode.Position,
): vscode.Hover | undefined {
  const range = document.getWordRangeAtPosition(place, /[\w-]+(?=\s*=)/);
  const words = range && describe(textBefore(document, range.start), document.getText(range));
  return words ? new vscode.Hover(words, range) : undefined;
}

function textBefore(document: vscode.TextDocument, place: vscode.Position): string {
  return document.getText(new vscode.Range(new vscode.Position(0, 0), place));
}
