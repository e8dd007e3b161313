import assert from "node:assert/strict";
import { test } from "node:test";
import { render } from "preact-render-to-string";
import { type Parsed, parse } from "../src/view/blocks";
import { locationOfLink, locationOfText } from "../src/view/links";
import { Markdown, withWebLinks } from "../src/view/markdown";

const html = (text: string) => render(<Markdown text={text} />);

test("markup and links of other schemes stay text", () => {
  for (const text of [
    "<script>x</script> <img src=x onerror=y> <a href='https:x'>z</a>",
    "[x](command:zagent.allow) [x](COMMAND:a) [x](&#99;ommand:a) [x](%63ommand:a) <command:a>",
    "[x](javascript:a) [x](vscode://a/b) [x](data:text/html,a) ![x](data:image/png;base64,AA)",
    "[x](//host/share) [x](file://host/share) [x](%5C%5Chost%5Cshare)",
    "[x]\n\n[x]: command:a",
    '```"><img src=x>\n<img src=x>\n```',
  ]) {
    assert.doesNotMatch(html(text), /<(a|img|script)\b/, text);
  }
});

test("an image is a link, and is not loaded", () => {
  const drawn = html("![chart](https://example.com/a.png)");
  assert.match(drawn, /<a href="https:\/\/example.com\/a.png"/);
  assert.doesNotMatch(drawn, /<img|src=/);
});

test("lists, tables and addresses are drawn", () => {
  assert.match(html("3. a\n4. **b**"), /<ol start="3"><li>a<\/li><li><strong>b/);
  assert.match(html("| a |\n|--:|\n| b |"), /<td class="right">b/);
  assert.match(html("see https://example.com/a.py:3"), /<a href="https:\/\/example.com\/a.py:3"/);
  assert.match(html("fails at src/a.py:12."), /title="Open src\/a.py:12"/);
  assert.doesNotMatch(html("edit setup.py"), /<a/);
});

test("in plain text only a web address is a link, without the full stop after it", () => {
  const drawn = render(<p>{withWebLinks("Go to https://example.com/a?b=c. Not [x](command:a) or <b>")}</p>);
  assert.deepEqual(drawn.match(/href="[^"]*"|<b>/g), ['href="https://example.com/a?b=c"']);
});

test("what counts as a file location", () => {
  assert.deepEqual(locationOfText("src/a.py:12-20"), { path: "src/a.py", line: 12 });
  assert.deepEqual(locationOfText("C:\\p\\a.cs:3:7"), { path: "C:\\p\\a.cs", line: 3 });
  assert.deepEqual(locationOfLink("my%20file.md#L4"), { path: "my file.md", line: 4 });
  assert.deepEqual(locationOfLink("file:///p/Makefile:9"), { path: "/p/Makefile", line: 9 });
  for (const text of ["os.path", "example.com:80", "1.5", "a / b.c", "//host/a.py"])
    assert.ok(!locationOfText(text), text);
  for (const href of ["#top", "%", "mailto:a@example.com"]) assert.ok(!locationOfLink(href), href);
});

test("text parsed as it streams is the text parsed whole", () => {
  const lines = [
    "# h",
    "text",
    "",
    "",
    "- a",
    "  b",
    "1. c",
    "```",
    "    d",
    "> q",
    "===",
    "a | b",
    "-|-",
    "[r]",
    "\r",
  ];
  const outline = ({ blocks }: Parsed) => blocks.flat().map((token) => [token.type, token.content, token.hidden]);
  let seed = 1;
  const random = (below: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  for (let round = 0; round < 400; round++) {
    const text = Array.from({ length: 25 }, () => lines[random(lines.length)]).join("\n");
    let parsed: Parsed | undefined;
    for (let end = 0; end < text.length; end += 1 + random(6)) parsed = parse(text.slice(0, end), parsed);
    assert.deepEqual(outline(parse(text, parsed)), outline(parse(text)), JSON.stringify(text));
  }
});

test("a settled block is not parsed again", () => {
  const first = parse("a\n\nb\n\nc");
  assert.equal(parse("a\n\nb\n\nc and more", first).blocks[0], first.blocks[0]);
});
