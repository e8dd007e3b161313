// Formats numbers, paths, diffs and terminal output, for the extension and its webview.
import type { SessionActivity, SessionSummary } from "./protocol";
import type { Mode } from "./state";

export const MODES: Record<Mode, { label: string; icon: string; detail: string }> = {
  plan: { label: "Plan", icon: "checklist", detail: "Read and plan; change nothing" },
  default: { label: "Ask", icon: "shield", detail: "Ask before edits and commands" },
  acceptEdits: { label: "Accept edits", icon: "edit", detail: "Edit the workspace freely; ask before commands" },
  bypassPermissions: { label: "Bypass", icon: "warning", detail: "Ask only where a rule or a hook says so" },
};

export const STATUS_ICONS = { created: "diff-added", modified: "diff-modified", deleted: "diff-removed" };

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const tokens = (count: number): string => COMPACT.format(count);
export const dollars = (cost: number): string => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (part: number, whole: number): number => (whole > 0 ? Math.round((100 * part) / whole) : 0);
export const withLf = (text: string): string => text.replaceAll("\r\n", "\n");
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function elapsed(milliseconds: number): string {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function chatIcon({ state, unseen }: SessionActivity | SessionSummary): string {
  if (state === "waiting") return "bell-dot";
  if (state === "running") return "loading codicon-modifier-spin";
  if (!unseen) return "terminal";
  return unseen === "completed" ? "check" : "warning";
}

export function relative(path: string, folder: string): string {
  // VS Code spells a drive in lower case, and Python's real paths in upper.
  const normalize = (name: string) => name.replace(/^[A-Z]:/, (drive) => drive.toLowerCase());
  const inside = folder && normalize(path).startsWith(normalize(folder)) && /[\\/]/.test(path.charAt(folder.length));
  return inside ? path.slice(folder.length + 1) : path;
}

export function headAndTail(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const left = (text.length - limit).toLocaleString("en");
  return `${text.slice(0, limit / 2)}\n[… ${left} characters left out …]\n${text.slice(-limit / 2)}`;
}

/** Output as a terminal would leave it: no colour codes, and only the last state of a progress bar. */
export function plainOutput(text: string): string {
  return text
    .replace(/\p{Cc}\[(?<![\n\r\t]\[)[0-?]*[ -/]*[@-~]/gu, "")
    .split("\n")
    .map((line) => line.trimEnd().split("\r").at(-1))
    .join("\n")
    .trimEnd();
}

/** Spells out characters that hide or reorder text, so that what the user approves is what they read. */
export function escapeInvisible(text: string): string {
  const codePoint = (character: string) =>
    `‹U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, codePoint);
}

export interface DiffLine {
  kind: "added" | "removed" | "same" | "gap";
  text: string;
}

const KINDS: Record<string, DiffLine["kind"]> = { "+": "added", "-": "removed", " ": "same" };

/** The lines of one file's unified diff. What is no part of a hunk, such as a rename, is a gap with its text. */
export function diffLines(unified: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let inHunk = false;
  for (const line of unified.replace(/^--- .*\n\+\+\+ .*\n?/, "").split("\n")) {
    const firstLine = /^@@ \S+ \+(\d+)/.exec(line)?.[1];
    const kind = inHunk ? KINDS[line.charAt(0)] : undefined;
    if (firstLine) {
      inHunk = true;
      if (Number(firstLine) > 1 || lines.length) lines.push({ kind: "gap", text: `line ${firstLine}` });
    } else if (kind) {
      lines.push({ kind, text: line.slice(1) });
    } else if (line) {
      lines.push({ kind: "gap", text: line.replace(/^\\ /, "") });
    }
  }
  return lines;
}

export function countLines(diff: string): { added: number; removed: number } {
  const lines = diffLines(diff);
  const count = (kind: DiffLine["kind"]) => lines.filter((line) => line.kind === kind).length;
  return { added: count("added"), removed: count("removed") };
}

/** For a notification, where VS Code would turn `[text](command:…)` into a link that runs the command. */
export const withoutLinks = (text: string): string => text.replaceAll("](", "] (");

/** A Markdown code block that no text can end early. */
export function fenced(text: string, language: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

/** For a quick pick or a code lens, where VS Code would draw `$(name)` as an icon. */
export const withoutIcons = (text: string): string => text.replaceAll("$(", "\\$(");
