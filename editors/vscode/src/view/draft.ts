// Pure functions that edit the prompt box's draft: completion, merging and pasted images.
import type { Attachment } from "../shared/messages";
import type { Draft } from "./host";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_MB = 3.75;

/** The `/command` or `@file` that ends at the caret. */
export function wordAt(text: string, caret: number): string {
  const before = text.slice(Math.max(0, caret - 500), caret);
  return (caret <= 500 && /^\s*(\/[\w:.-]*)$/.exec(before)?.[1]) || /(?<![\w@/.-])@[^\s@"]*$/.exec(before)?.[0] || "";
}

/** A folder is left open, so that completion goes on inside it. */
export function complete(text: string, caret: number, choice: string): { text: string; caret: number } {
  const before = text.slice(0, caret - wordAt(text, caret).length) + choice + (choice.endsWith("/") ? "" : " ");
  return { text: before + text.slice(caret).replace(/^ /, ""), caret: before.length };
}

/** Nothing that is in the box is replaced, and nothing is attached twice. */
export function merged(draft: Draft, added: Draft): Draft {
  const held = new Set(draft.attachments.map((attachment) => JSON.stringify(attachment.params)));
  return {
    text: [draft.text, added.text].filter((text) => text.trim()).join("\n\n"),
    attachments: [
      ...draft.attachments,
      ...added.attachments.filter((attachment) => !held.has(JSON.stringify(attachment.params))),
    ],
  };
}

export async function imageAttachment(file: File): Promise<Attachment> {
  if (!IMAGE_TYPES.includes(file.type)) {
    throw new Error(`${file.name} is not a PNG, JPEG, GIF or WebP image. Attach other files with @.`);
  }
  if (file.size > MAX_IMAGE_MB * 1e6) {
    throw new Error(`${file.name} is over ${MAX_IMAGE_MB} MB. Crop it or scale it down.`);
  }
  const address = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  const data = address.slice(address.indexOf(",") + 1);
  return { label: file.name, params: { name: file.name, mediaType: file.type, data } };
}
