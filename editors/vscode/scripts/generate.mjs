// Writes src/shared/protocol.ts from the server's schema. The result is not committed, so it cannot go stale.
import { readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

const schema = JSON.parse(await readFile("../../docs/protocol.schema.json", "utf8"));
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const methods = (title, table) => ({
  title,
  ...object(Object.fromEntries(Object.entries(table).map(([name, signature]) => [name, object(signature)]))),
});

const root = {
  ...object({
    version: { title: "ProtocolVersion", const: schema.protocolVersion },
    features: { $ref: "#/$defs/ClientFeatures" },
    clientRequests: methods("ClientRequests", schema.clientRequests),
    clientNotifications: methods("ClientNotifications", schema.clientNotifications),
    serverRequests: methods("ServerRequests", schema.serverRequests),
    rewindTriggered: { $ref: "#/$defs/RewindTriggered" },
    sessionActivity: { $ref: "#/$defs/SessionActivity" },
    transcriptChanged: { $ref: "#/$defs/TranscriptChanged" },
  }),
  $defs: schema.$defs,
};

// A bare "object" in the schema is a dictionary; everything else is closed.
const open = (_, node) =>
  node?.type === "object" && !node.properties ? { additionalProperties: true, ...node } : node;
const types = await compile(JSON.parse(JSON.stringify(root, open)), "Protocol", {
  additionalProperties: false,
  bannerComment: "// Generated from docs/protocol.schema.json by scripts/generate.mjs.",
});
await writeFile("src/shared/protocol.ts", types);
