import assert from "node:assert/strict";
import { test } from "node:test";
import { isShellCommand } from "../src/shared/draft";
import type { QuestionItem } from "../src/shared/protocol";
import { withTyped } from "../src/shared/reply";

const asked = (labels: string[], multiSelect = false) => ({
  question: "Which?",
  multiSelect,
  options: labels.map((label) => ({ label })),
});

test("numbers typed in the prompt box choose options only where they can mean nothing else", () => {
  const letters = asked(["a", "b", "c"]);
  const cases: [QuestionItem["questions"], string, number[] | undefined][] = [
    [[letters], " 2\n", [1]],
    [[asked(["a", "b", "c"], true)], "1, 3 1", [0, 2]],
    [[letters], "1 3", undefined],
    [[letters], "4", undefined],
    [[letters], "0", undefined],
    [[letters], "2 please", undefined],
    [[letters, letters], "2", undefined],
    [[asked([])], "1", undefined],
    [[asked(["2 spaces", "4 spaces"])], "2", undefined],
  ];
  for (const [questions, text, selected] of cases) {
    const expected = selected ? { answers: [{ selected }] } : { feedback: text };
    assert.deepEqual(withTyped({}, { questions } as QuestionItem, text), expected, text);
  }
});

test("a shell command starts with ! and is no image, comparison or lone mark", () => {
  assert.deepEqual(["!ls", "! ls", " !ls", "![a](b)", "!= 3", "!!!", "!", "! "].filter(isShellCommand), [
    "!ls",
    "! ls",
  ]);
});
