// Highlights code off the view's thread, where a slow grammar cannot hold up typing or scrolling.
import { common, createLowlight } from "lowlight";
import { type Span, sliced } from "./slices";

export interface Job {
  id: number;
  language: string;
  text: string;
}

const lowlight = createLowlight(common);
type Node = ReturnType<typeof lowlight.highlight>["children"][number];

function flatten(node: Node, className: string): Span[] {
  if (node.type === "text") return [[className, node.value]];
  if (node.type !== "element") return [];
  return node.children.flatMap((child) => flatten(child, [node.properties.className].flat().join(" ")));
}

self.onmessage = ({ data: { id, language, text } }: MessageEvent<Job>) => {
  const nodes = lowlight.registered(language) ? lowlight.highlight(language, text).children : [];
  // As JSON, so that the view tells an unchanged slice with one comparison.
  const slices = sliced(nodes.flatMap((node) => flatten(node, ""))).map((spans) => JSON.stringify(spans));
  self.postMessage({ id, slices });
};
