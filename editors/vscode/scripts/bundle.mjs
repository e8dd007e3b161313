// Bundles the extension and its view into dist/, with the licences of all that they hold.
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

await rm("dist", { recursive: true, force: true });
const common = { bundle: true, minify: true, metafile: true, target: "es2022", outdir: "dist", logLevel: "warning" };
// A webview may start a worker only from a blob, so the view carries the worker's source as text.
const worker = await build({ ...common, entryPoints: ["src/view/highlight.worker.ts"], write: false });
const results = await Promise.all([
  build({ ...common, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] }),
  build({
    ...common,
    entryPoints: { view: "src/view/main.tsx" },
    loader: { ".ttf": "file" },
    define: { HIGHLIGHT_WORKER: JSON.stringify(worker.outputFiles[0].text) },
  }),
]);

const inputs = [worker, ...results].flatMap((result) => Object.keys(result.metafile.inputs));
const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [await readFile("../../LICENSE", "utf8")];
for (const folder of [...packages].sort()) {
  for (const name of (await readdir(folder)).filter((file) => /^licen[sc]e/i.test(file))) {
    notices.push(`# ${folder.split("node_modules/").at(-1)}\n\n${await readFile(`${folder}/${name}`, "utf8")}`);
  }
}
await writeFile("dist/LICENSES.txt", notices.join("\n\n"));
