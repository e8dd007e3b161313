// The small controls that every part of the view uses.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Tool } from "../shared/items";
import { post } from "./host";

const COPIED_MS = 1500;
const STATUS = {
  running: ["loading codicon-modifier-spin", "Running"],
  done: ["check", "Done"],
  error: ["error", "Failed"],
  denied: ["circle-slash", "Denied"],
} as const;

export function Icon({ name }: { name: string }) {
  return <span class={`codicon codicon-${name}`} aria-hidden="true" />;
}

export function Status({ status }: { status: Tool["status"] }) {
  const [icon, label] = STATUS[status];
  return <span class={`codicon codicon-${icon} status ${status}`} role="img" aria-label={label} title={label} />;
}

export function IconButton(props: { icon: string; label: string; onClick: () => void; disabled?: boolean }) {
  const { icon, label, ...rest } = props;
  return (
    <button type="button" class="icon" title={label} aria-label={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

export function Button(props: {
  primary?: boolean;
  title?: string;
  onClick: (event: MouseEvent) => void;
  children: ComponentChildren;
}) {
  const { primary, ...rest } = props;
  return <button type="button" class={primary ? "solid primary" : "solid"} {...rest} />;
}

export function Copy({ text, label = "Copy" }: { text: string; label?: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => {
    post({ type: "copy", text });
    setCopied(true);
    setTimeout(setCopied, COPIED_MS, false);
  };
  return <IconButton icon={copied ? "check" : "copy"} label={copied ? "Copied" : label} onClick={copy} />;
}

export function FileLink({ path, line, children }: { path: string; line?: number; children: ComponentChildren }) {
  const open = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
    post({ type: "openFile", path, line });
  };
  return (
    // biome-ignore lint/a11y/useValidAnchor: it leads to a file, and a button cannot wrap inside a sentence.
    <a href="#file" class="file" title={`Open ${path}${line ? `:${line}` : ""}`} onClick={open}>
      {children}
    </a>
  );
}

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  /** Until the user opens or closes it. */
  open?: boolean;
  /** Called only while it is open, so a closed fold costs nothing. */
  children: () => ComponentChildren;
}

export function Fold({ class: name, summary, open = false, children }: FoldProps) {
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? open;
  return (
    <div class={`fold ${name}`}>
      <button type="button" class="summary" aria-expanded={isOpen} onClick={() => choose(!isOpen)}>
        {summary}
        <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
      </button>
      {isOpen && <div class="folded">{children()}</div>}
    </div>
  );
}
