"""Other agents' arguments for the shell's tools, and results that tell the model what to do."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture(autouse=True)
def unasked(scratch):
    scratch.configure('mode = "bypassPermissions"')


async def test_a_command_runs_in_the_folder_that_it_names(agent, scratch):
    top, inner = scratch.write("keep.txt", ""), scratch.write("web/keep.txt", "")
    assert "does not exist" in (await agent.use("Bash", command="rm keep.txt", cwd="missing")).output
    await agent.start(mode="default")
    await agent.use("Bash", command="rm keep.txt", workdir="web")
    assert top.exists() and not inner.exists() and "It starts in web." in agent.asked[0].reason


async def test_relative_paths_are_judged_in_that_folder(agent, scratch):
    scratch.configure('[permissions]\ndeny = ["Read(/web/plan.txt)"]')
    scratch.write("web/plan.txt", "HIDDEN"), scratch.write("a.txt", "open"), scratch.write("../b.txt", "HIDDEN")
    agent.answer = "deny"
    assert (await agent.use("Bash", command="cat ../a.txt", workdir="web")).output == "open"
    assert "deny rule" in (await agent.use("Bash", command="cat plan.txt", workdir="web")).output
    assert "declined" in (await agent.use("Bash", command="cat b.txt", workdir="..")).output


async def test_a_list_of_words_stays_words_and_rules_see_it(agent, scratch):
    scratch.configure('mode = "bypassPermissions"\n[permissions]\ndeny = ["Bash(rm *)"]')
    assert (await agent.use("Bash", cmd=["echo", "a; $(b)", 1], timeout_ms=60_000)).output == "a; $(b) 1"
    assert (await agent.use("Bash", command=["bash", "-lc", "echo a | tr a b"], description="x")).output == "b"
    assert agent.seen("tool_started")[-1].input["command"] == "echo a | tr a b"
    assert "deny rule" in (await agent.use("Bash", command=["rm", "x"])).output
    assert "`tty`" in (await agent.use("Bash", command="ls", tty=True)).output


async def test_task_output_blocks_if_told_to(agent, scratch):
    started = await agent.use("Bash", command="until [ -e go ]; do sleep 0.02; done; sleep 0.3", is_background=True)
    task_id = started.output.split("task ")[1].split(".")[0]
    assert (await agent.use("TaskOutput", bash_id=task_id, block=False, timeout=90_000)).output == "[Still running]"
    assert "for 30 s, send 30000" in (await agent.use("TaskOutput", task_id=task_id, timeout=30)).output
    scratch.write("go", "")
    assert "Exit code 0" in (await agent.use("TaskOutput", task_id=task_id, block=True)).output
    assert "Exit code 0" in (await agent.use("TaskStop", shell_id=task_id)).output


async def test_a_rebase_continues_and_a_bare_commit_does_not_commit(agent, scratch):
    scratch.write(scratch.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
    setup = (
        "git init -qb main; echo 1 > a; git add a; git commit -m base; git branch topic; echo 2 > a; "
        "git commit -am main; git checkout topic; echo 3 > a; git commit -am topic; git rebase main"
    )
    assert "CONFLICT" in (await agent.use("Bash", command=setup)).output
    assert not (await agent.use("Bash", command="echo 4 > a; git add a; git rebase --continue")).is_error
    assert (await agent.use("Bash", command="echo 5 > a; git add a; git commit")).is_error
    assert scratch.git("log", "--format=%s").split() == ["topic", "main", "base"]


async def test_the_result_explains_an_ended_job_and_the_unit_of_timeout(agent):
    assert "run_in_background" in (await agent.use("Bash", command="nohup sleep 90 >/dev/null 2>&1 &")).output
    assert (await agent.use("Bash", command="sleep 0 & wait; echo ok | cat")).output == "ok"
    assert "for 60 s, send 60000" in (await agent.use("Bash", command="sleep 90", timeout=60)).output


async def test_the_login_shells_path_is_used_and_a_miss_says_how_to_set_it(agent, scratch):
    scratch.write(scratch.home / "tools/mine", "#!/bin/sh\necho found").chmod(0o755)
    scratch.write(scratch.home / ".profile", 'echo Welcome\nexport PATH="$HOME/tools:$PATH"\n')
    scratch.env["SHELL"] = "/bin/sh"
    assert (await agent.use("Bash", command="mine")).output == "found"
    assert "[shell.env]" in (await agent.use("Bash", command="no-such-program")).output
