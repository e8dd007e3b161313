// Answers the server from the editor's other language servers: diagnostics, definitions, references and symbols.
import * as vscode from "vscode";
import type * as protocol from "../shared/protocol";
import { waitForEvent } from "./documents";

const QUIET_MS = 150;
const MAX_RESULTS = 2000;

type Found = vscode.Location | vscode.LocationLink | vscode.SymbolInformation | vscode.DocumentSymbol;

export function toRange({ start, end }: protocol.Range): protocol.Range {
  return { start: { line: start.line, character: start.character }, end: { line: end.line, character: end.character } };
}

export async function diagnostics({ uri, waitMs }: protocol.DiagnosticsParams): Promise<protocol.DiagnosticsResult> {
  const file = uri ? vscode.Uri.parse(uri) : undefined;
  if (file && waitMs) await waitForDiagnostics(file, waitMs);
  const byFile = file ? [[file, vscode.languages.getDiagnostics(file)] as const] : vscode.languages.getDiagnostics();
  const found = byFile.flatMap(([where, all]) =>
    all.map(({ range, message, severity, source, code }) => ({
      uri: where.toString(),
      range: toRange(range),
      message,
      severity: severity + 1,
      source,
      code: typeof code === "object" ? code?.value : code,
    })),
  );
  return { diagnostics: found.sort((a, b) => a.severity - b.severity).slice(0, MAX_RESULTS) };
}

/** A server often publishes twice: once to clear, once with its findings. */
async function waitForDiagnostics(file: vscode.Uri, waitMs: number): Promise<void> {
  const deadline = Date.now() + waitMs;
  const concerns = ({ uris }: vscode.DiagnosticChangeEvent) => uris.some((changed) => changed.fsPath === file.fsPath);
  let wait = waitMs;
  while (wait > 0 && (await waitForEvent(vscode.languages.onDidChangeDiagnostics, concerns, wait))) {
    wait = Math.min(QUIET_MS, deadline - Date.now());
  }
}

export async function navigate(params: protocol.NavigateParams): Promise<protocol.NavigateResult> {
  const uri = params.uri ? (await vscode.workspace.openTextDocument(vscode.Uri.parse(params.uri))).uri : undefined;
  const at = new vscode.Position(params.position?.line ?? 0, params.position?.character ?? 0);
  const [provider, ...args] = {
    definition: ["Definition", uri, at],
    references: ["Reference", uri, at],
    symbols: uri ? ["DocumentSymbol", uri] : ["WorkspaceSymbol", params.query ?? ""],
  }[params.action];
  const found = await vscode.commands.executeCommand<Found[] | undefined>(`vscode.execute${provider}Provider`, ...args);
  return { locations: (found ?? []).flatMap((result) => toLocations(result, params.uri ?? "")).slice(0, MAX_RESULTS) };
}

function toLocations(found: Found, uri: string): protocol.EditorLocation[] {
  if ("targetUri" in found) {
    return [{ uri: found.targetUri.toString(), range: toRange(found.targetSelectionRange ?? found.targetRange) }];
  }
  if (!("name" in found)) return [{ uri: found.uri.toString(), range: toRange(found.range) }];
  const symbol = { name: found.name, kind: vscode.SymbolKind[found.kind]?.toLowerCase() };
  if (!("selectionRange" in found))
    return toLocations(found.location, uri).map((location) => ({ ...location, ...symbol }));
  const inner = (found.children ?? []).flatMap((child) => toLocations(child, uri));
  return [{ uri, range: toRange(found.selectionRange), ...symbol }, ...inner];
}
