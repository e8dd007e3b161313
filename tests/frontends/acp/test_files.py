"""Unsaved text over ACP: it is read through the client, and no write loses it or changes a file's format."""

import os

from tests.support.model_server import call, calls


def old_file(scratch, name, content):
    """The agent gives an editor a moment to reload a file that has only just changed."""
    path = scratch.write(name, content)
    os.utime(path, (1e9, 1e9))
    return path


def edit(name, old, new):
    return call("Edit", file_path=name, old_string=old, new_string=new)


async def use(client, model, *steps):
    """The result of the last call."""
    model.script(*steps)
    await client.prompt()
    return model.last.results[-1]


def writes(client):
    return [os.path.basename(params["path"]) for params in client.asked("fs/write_text_file")]


async def test_a_safe_client_gets_the_writes(client, model, scratch):
    scratch.configure('mode = "bypassPermissions"')
    await client.start("zed")
    await client.open()
    await client.open()

    path = old_file(scratch, "a.txt", "one\ntwo\n")
    client.unsaved[path] = "typed\none\ntwo\n"
    assert "typed" in await use(client, model, call("Read", file_path="a.txt"))
    assert "a.txt" in await use(client, model, call("Grep", pattern="typed"))
    assert "unsaved text" in await use(client, model, call("Delete", file_path="a.txt"))

    # The user types while each of the first reads is answered, so the edit is worked out again.
    keys = list("abcdefgh")

    async def read_and_type(params):
        response = await client.read_file(params)
        if keys:
            client.unsaved[path] += f"{keys.pop(0)}\n"
        return response

    def start_typing(_):
        client.handlers["fs/read_text_file"] = read_and_type
        return edit("a.txt", "two", "2")

    await use(client, model, start_typing)
    typed = "".join(f"{key}\n" for key in "abcdefgh")
    assert scratch.read("a.txt").decode() == f"typed\none\n2\n{typed}" and writes(client) == ["a.txt"]
    assert {params["sessionId"] for params in client.asked("fs/write_text_file")} == {client.session_id}
    await client.prompt("/undo")
    assert scratch.read("a.txt").decode() == f"typed\none\ntwo\n{typed}"

    # This client's save drops the byte order mark and the CRs. What it cannot read is not sent through it.
    formats = {"crlf": b"\xef\xbb\xbfx\r\ny\r\n", "latin": b"x caf\xe9\n", "mixed": b"x\r\ny\n"}
    formats["wide"] = "x é\n".encode("utf-16")
    for name, content in formats.items():
        old_file(scratch, name, content)
    create = call("Write", file_path="new/made", content="new\n")
    await use(client, model, *(edit(name, "x", "z") for name in formats), create)
    assert {name: scratch.read(name) for name in formats} == {k: v.replace(b"x", b"z") for k, v in formats.items()}
    assert writes(client)[-2:] == ["crlf", "made"] and scratch.read("new/made") == b"new\n"

    await client.set_option("mode", "default")
    await use(client, model, calls(edit("mixed", "y", "w"), edit("new/made", "new", "newer")))
    (question,) = client.asked()
    assert [block["type"] for block in question["toolCall"]["content"]][:4] == ["content", "diff"] * 2
    assert scratch.read("new/made") == b"newer\n"
    await client.set_option("mode", "bypassPermissions")

    # A rejected hunk is not reported, but the model hears of it.
    scratch.write("crlf", formats["crlf"])
    await client.prompt()
    assert "crlf has changed" in model.last.text

    # The client still shows what it did before a command. That is not the user's text.
    stale = old_file(scratch, "stale", "before\n")
    await use(client, model, call("Read", file_path="stale"))
    client.unsaved[stale] = "before\n"
    await use(client, model, call("Bash", command="echo after > stale"), edit("stale", "after", "edited"))
    assert scratch.read("stale") == b"edited\n"

    # A command changes a file whose unsaved text nobody has seen yet. A write would drop one or the other.
    client.unsaved[old_file(scratch, "both", "x\n")] = "x\nmine\n"
    assert "changed on disk" in await use(client, model, call("Bash", command="echo y >> both"), edit("both", "x", "z"))
    assert scratch.read("both") == b"x\ny\n" and "both" not in writes(client)
    client.unsaved.clear()

    # The user saves and types on, which is no conflict. Format-on-save is undone with the edit.
    client.unsaved[path] = "first\n"
    await use(client, model, call("Read", file_path="a.txt"))
    old_file(scratch, "a.txt", "first\n")
    client.unsaved[path] = "first\nsecond\n"

    async def format_and_write(params):
        return await client.write_file(params | {"content": params["content"].replace("a=1", "a = 1")})

    client.handlers["fs/write_text_file"] = format_and_write
    await use(client, model, edit("a.txt", "first", "a=1"))
    assert scratch.read("a.txt") == b"a = 1\nsecond\n" and "not on disk" not in client.text()
    await client.prompt("/undo")
    assert scratch.read("a.txt") == b"first\nsecond\n"

    async def refuse(_):
        raise OSError("read-only")

    client.handlers["fs/write_text_file"] = refuse
    client.unsaved[path] = "first\nthird\n"
    assert "refused" in await use(client, model, edit("a.txt", "first", "1"))
    assert scratch.read("a.txt") == b"first\nsecond\n"


async def test_another_client_gets_no_write_and_unsaved_text_is_written_only_if_allowed(client, model, scratch):
    scratch.configure('mode = "acceptEdits"')
    link = scratch.folder / "link"
    link.symlink_to(scratch.root, target_is_directory=True)
    await client.start("CodeCompanion.nvim")
    await client.open(cwd=str(link))
    old_file(scratch, "a.txt", "one\r\n")
    await use(client, model, edit("a.txt", "one", "1"))
    assert scratch.read("a.txt") == b"1\r\n" and not client.asked()

    client.unsaved[link / "a.txt"] = "1\nmine\n"
    old_file(scratch, "a.txt", "1\r\n")
    client.answers = ["leave", "write"]
    assert "unsaved changes" in await use(client, model, edit("a.txt", "1", "2"))
    assert scratch.read("a.txt") == b"1\r\n"
    await use(client, model, edit("a.txt", "1", "2"), edit("a.txt", "2", "3"))
    assert scratch.read("a.txt") == b"3\r\nmine\r\n" and len(client.asked()) == 2

    async def save_first(_):
        old_file(scratch, "b.txt", client.unsaved.pop(link / "b.txt"))
        return "leave"

    old_file(scratch, "b.txt", "x\n")
    client.unsaved[link / "b.txt"], client.answers = "x\nmine\n", [save_first]
    await use(client, model, edit("b.txt", "x", "y"))
    assert scratch.read("b.txt") == b"y\nmine\n" and not writes(client)
