// Completion in the prompt box, and pasted images.
import { isShellCommand } from "../shared/draft";
import type { PromptAttachment } from "../shared/protocol";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_MB = 3.75;

/** The `/command` or `@file` that ends at the caret. */
export function wordAt(text: string, caret: number): string {
  if (isShellCommand(text)) return "";
  const before = text.slice(Math.max(0, caret - 500), caret);
  return (caret <= 500 && /^\s*(\/[\w:.-]*)$/.exec(before)?.[1]) || /(?<![\w@/.-])@[^\s@"]*$/.exec(before)?.[0] || "";
}

/** A folder is left open, so that completion goes on inside it. */
export function complete(text: string, caret: number, choice: string): { text: string; caret: number } {
  const before = text.slice(0, caret - wordAt(text, caret).length) + choice + (choice.endsWith("/") ? "" : " ");
  return { text: before + text.slice(caret).replace(/^ /, ""), caret: before.length };
}

export async function imageAttachment(file: File): Promise<PromptAttachment> {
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
  return { kind: "image", name: file.name, mediaType: file.type, data };
}
