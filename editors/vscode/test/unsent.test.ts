import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { Unsent } from "../src/chat/unsent";
import type { Sent, Snapshot } from "../src/shared/protocol";
import { INITIAL_STATE } from "../src/shared/state";

const BLANK: Snapshot = { items: [], revision: 0, status: INITIAL_STATE.status };

/** Opens windows on one workspace. */
function workspace(context: TestContext) {
  const folder = mkdtempSync(join(tmpdir(), "zagent-"));
  const windows: Unsent[] = [];
  const flush = () => Promise.all(windows.map((window) => window.flush()));
  context.after(() => flush().then(() => rmSync(folder, { recursive: true })));
  const open = async (sessionId?: string, snapshot = BLANK, gone: string[] = []) => {
    await flush();
    const window = new Unsent(folder, assert.ifError);
    windows.push(window);
    if (sessionId) await window.moveTo(sessionId, snapshot, gone);
    return window;
  };
  return { folder, open };
}

const send = (window: Unsent, text: string, sent: Sent) => window.send({ text, attachments: [] }, async () => sent);

test("a reload brings back the draft, the feedback and what the log lacks, each once", async (context) => {
  const { open } = workspace(context);
  const before = await open("s1");
  await send(before, "logged", { turnId: "t1" });
  await send(before, "queued and lost", { turnId: "t1", pendingInputId: "p1" });
  await send(before, "queued and returned", { turnId: "t1", pendingInputId: "p2" });
  before.editReply("q1", { feedback: "feedback", answers: [{ selected: [0] }, { text: "answer" }], plan: "# Plan" });
  before.editDraft({ text: "draft" });

  const items = [{ kind: "prompt" as const, id: "1", turnId: "t1", text: "logged" }];
  const after = await open("s1", { ...BLANK, items, drafts: [{ text: "queued and returned" }] });
  assert.equal(after.draft.text, "draft\n\nanswer\n\nfeedback\n\nqueued and lost\n\nqueued and returned");
  assert.deepEqual(after.draft.attachments, [{ kind: "text", name: "Edited plan", text: "# Plan" }]);
  assert.equal((await open("s1")).draft.text, after.draft.text);
});

test("a message is forgotten once its turn is over, and comes back if it cannot be sent", async (context) => {
  const { open } = workspace(context);
  const window = await open("s1");
  await send(window, "over", { turnId: "t1" });
  await send(window, "running", { turnId: "t2" });
  window.settle({ ...BLANK.status, turnId: "t2" });
  await assert.rejects(window.send({ text: "refused", attachments: [] }, () => Promise.reject(new Error())));
  assert.equal((await open("s1")).draft.text, "refused\n\nrunning");
});

test("a second window leaves the first one's text alone", async (context) => {
  const { open } = workspace(context);
  const first = await open("s1");
  first.editDraft({ text: "mine" });
  assert.equal((await open("s2")).draft.text, "");
  assert.deepEqual(await first.lastSessions(), ["s1"]);
  assert.deepEqual((await (await open()).lastSessions()).sort(), ["s1", "s2"]);
  assert.equal((await open("s1")).draft.text, "mine");
});

test("a chat that is left keeps its draft, its replies and its queue, and is not reopened", async (context) => {
  const { open } = workspace(context);
  const window = await open("s1");
  await send(window, "queued", { turnId: "t1", pendingInputId: "p1" });
  window.editDraft({ text: "first" });
  window.editReply("q1", { exclude: ["/a"] });
  const leaving = window.leave();
  window.editDraft({ text: "typed meanwhile" });
  await leaving;
  await window.moveTo("s2", BLANK);
  assert.equal(window.draft.text, "typed meanwhile");
  assert.deepEqual([...(await window.otherDrafts()).keys()], ["s1"]);
  assert.deepEqual(await (await open()).lastSessions(), ["s2"]);

  await window.leave();
  await window.moveTo("s1", {
    items: [{ kind: "notice", id: "q1", level: "info", text: "" }],
    status: { ...BLANK.status, turnId: "t1", queued: [{ pendingInputId: "p1", text: "queued" }] },
  });
  assert.equal(window.draft.text, "first");
  assert.deepEqual(window.reply("q1"), { exclude: ["/a"] });
  assert.equal((await open("s1")).draft.text, "first\n\nqueued");
});

test("the draft outlives a session that is gone", async (context) => {
  const { folder, open } = workspace(context);
  (await open()).editDraft({ text: "typed with no server" });
  const window = await open("s1");
  await window.leave();
  assert.equal((await open("s3", BLANK, ["s1"])).draft.text, "typed with no server");
  assert.deepEqual(
    readdirSync(folder).filter((name) => name.endsWith(".json")),
    ["s3.json"],
  );
});

test("what release 0.1 stored, and a file in today's form, open whole; a damaged file is passed over", async (context) => {
  const { folder, open } = workspace(context);
  await (await open()).migrate("old", ["on its way"]);
  const stored =
    '{"draft":{"text":"a","attachments":[{"kind":"file","name":"x","path":"/x"}]},"outbox":[],"replies":{}}';
  writeFileSync(join(folder, "s1.json"), stored);
  writeFileSync(join(folder, "s2.json"), "{");
  assert.equal((await open("old")).draft.text, "on its way");
  assert.deepEqual((await open("s1")).draft, JSON.parse(stored).draft);
  assert.equal((await open("s2")).draft.text, "");
});

test("the stored file of a chat that was left opens whole", async (context) => {
  const { folder, open } = workspace(context);
  const stored = `{"draft":{"text":"draft","attachments":[]},
    "replies":{"q1":{"feedback":"feedback","exclude":["/a"],"answers":[{"selected":[0],"text":"answer"}],"plan":"plan"}},
    "outbox":[{"draft":{"text":"queued","attachments":[]},"sent":{"turnId":"t1","pendingInputId":"p1"}}],"left":true}`;
  writeFileSync(join(folder, "s1.json"), stored);
  assert.deepEqual(await (await open()).lastSessions(), []);
  assert.deepEqual((await open("s1")).draft, {
    text: "draft\n\nanswer\n\nfeedback\n\nqueued",
    attachments: [{ kind: "text", name: "Edited plan", text: "plan" }],
  });
});
