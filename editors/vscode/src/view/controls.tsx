// The small controls that every part of the view uses.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { PromptAttachment, ToolItem } from "../shared/protocol";
import { escapeInvisible } from "../shared/text";
import { post } from "./host";

const COPIED_MS = 1500;
const STATUS = {
  running: ["loading codicon-modifier-spin", "Running"],
  done: ["check", "Done"],
  error: ["error", "Failed"],
  denied: ["circle-slash", "Denied"],
} as const;

/** Ignores the second click of a double click, which would repeat the action or meet the button that took its place. */
export const onFirstClick = (action: () => void) => (event: MouseEvent) => event.detail <= 1 && action();

export function Icon({ name }: { name: string }) {
  return <span class={`codicon codicon-${name}`} aria-hidden="true" />;
}

export function StatusIcon({ status }: { status: ToolItem["status"] }) {
  const [icon, label] = STATUS[status];
  return <span class={`codicon codicon-${icon} status ${status}`} role="img" aria-label={label} title={label} />;
}

export function IconButton(props: {
  icon: string;
  label: string;
  onClick: (event: MouseEvent) => void;
  disabled?: boolean;
}) {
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
  disabled?: boolean;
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

/** A line that ends in a path. Where room is short, the folders give way before the file's name. */
export function PathTitle({ text }: { text: string }) {
  const nameStart = Math.max(text.lastIndexOf("/"), text.lastIndexOf("\\"), 0);
  return (
    <span class="path" title={text}>
      <span class="title">{escapeInvisible(text.slice(0, nameStart))}</span>
      <span class="title">{escapeInvisible(text.slice(nameStart))}</span>
    </span>
  );
}

/** Attachments. With `onRemove`, each has a button that removes it. */
export function Chips(props: { attachments: PromptAttachment[]; onRemove?: (removed: PromptAttachment) => void }) {
  const { attachments, onRemove } = props;
  return (
    <div class="chips">
      {attachments.map((attachment, index) => {
        const { name, data, mediaType } = attachment;
        return (
          <span key={index} class="chip line">
            {data ? <img alt="" src={`data:${mediaType};base64,${data}`} /> : <Icon name="file" />}
            <span class="title">{name}</span>
            {onRemove && <IconButton icon="close" label={`Remove ${name}`} onClick={() => onRemove(attachment)} />}
          </span>
        );
      })}
    </div>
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
