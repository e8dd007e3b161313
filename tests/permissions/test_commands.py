"""Shell commands against the rules."""

import random
import subprocess

import pytest

from tests.support.policies import make_policy
from tests.support.scratch import need_program
from zagent_lsp.ports.access import RunsCommand

EVERYDAY = r"""
ls
ls -la src
pwd
cat README.md
cat src/*.py | wc -l
head -n 20 README.md
head -5 README.md
tail -n +2 README.md
wc -l src/a.py README.md
grep -n "def " src/a.py
grep -rn TODO src
grep -rl 'import os' --include=*.py src
rg TODO
rg -n "class \w+" -t py
rg --files | head
find . -name '*.py' -type f
find src -maxdepth 2 -not -path '*/.git/*'
tree -L 2
du -sh src
df -h
file README.md
stat README.md
which python3
echo $PATH
echo "done" && date
sort README.md | uniq -c | sort -rn
cut -d, -f1 README.md
sed -n '1,20p' README.md
diff README.md src/a.py
jq '.scripts' package.json
cd src && ls
cd src && cat ../README.md
ls missing 2>/dev/null || echo none
test -f README.md && echo yes
[ -d src ] && ls src
python3 --version
uname -a
git status
git status --short
git diff
git diff --stat HEAD~1
git diff --cached -- src/a.py
git log --oneline -10
git log -n 5 --format='%h %s'
git show HEAD:README.md
git branch -a
git blame -L 1,5 src/a.py
git rev-parse --abbrev-ref HEAD
git ls-files | grep -c '\.py$'
awk '{print $1}' README.md
""".strip().split("\n")


@pytest.fixture(autouse=True)
def project(scratch):
    for name in ("README.md", "src/a.py", "package.json", ".env", "secret/key.txt"):
        scratch.write(name, "text\n")


def judge(scratch, command, mode="default", **rules):
    return make_policy(scratch, **rules).judge("Bash", RunsCommand(command), mode)


def test_everyday_read_only_commands_need_no_prompt(scratch):
    assert len(EVERYDAY) == 50
    assert [command for command in EVERYDAY if judge(scratch, command).effect != "allow"] == [
        "awk '{print $1}' README.md"
    ]


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo a{joint}touch M" for joint in (" && ", "; ", " | ", " & ", "\n", " || ", " |& ", " #x\n", "\r")),
        *("echo a > M", "echo a >> M", "echo a &> M", "echo a >| M", "echo a 1>M", "echo a >&M", "echo <> M", "> M"),
        *("V=$(touch M) echo a", 'echo "$(touch M)"', "echo `touch M`", "echo <(touch M)", "echo ${x:-$(touch M)}"),
        *("echo $((x))", "echo $[x]", "echo ${x@P}", "echo ${!x}", "((x))", "[[ x -eq 1 ]]", "[ -v 'a[$(touch M)]' ]"),
        *("cat <<E\n$(touch M)\nE", "cat <<E\n`touch M`\nE", "cat <<< $(touch M)", "echo `echo \\`touch M\\``"),
        *("cat <<E\na\nE #$(touch M)", "cat <<E\na\nE; echo '$(touch M)'", "cat <<E\na\nE \necho '$(touch M)'"),
        *("echo {PATH}>/dev/null; ls", "echo {a['$(touch M)']}>&2", "x='a[$(touch M)]'; echo {a[x]}<<<a"),
        *(
            "PATH=. ls",
            "PATH=.; ls",
            "LD_PRELOAD=x echo",
            "export PATH=.",
            "for PATH in .; do ls; done",
            "printf -v PATH .",
        ),
        *(
            "ls() { touch M; }; ls",
            "alias ls=x",
            "eval ls",
            "bash -c ls",
            "./ls",
            "env touch M",
            "$x",
            "e*o a",
            "time -o M ls",
        ),
        *(
            "git log --output=M",
            "git log --out=M",
            "git -c core.pager=x log",
            "git branch -D x",
            "git branch x",
            "git tag x",
        ),
        *("git diff --ext-diff", "git log -U --output=M", "git grep -O x", "git stash", "git remote add x y"),
        *(
            "sort -o M README.md",
            "sort -ro M",
            "sort README.md >/dev/null -o M",
            "uniq README.md M",
            "rg --pre x y",
            "tree -o M",
        ),
        *(
            "find . -delete",
            "find . -exec touch M ;",
            "sed -i p README.md",
            "sed 'w M' README.md",
            "sed 's/a/b/e'",
            "date -s x",
        ),
        *(
            "cat .env",
            "cat .en?",
            "cat < .env",
            "cat .e''nv",
            "cat {.env,x}",
            "cat $f",
            "git show HEAD:.env",
            "grep -r x .",
        ),
        *(
            "cat ../x",
            "cat ~/.bashrc",
            "ls /etc",
            "cd .. && ls",
            "cd src; cat ../../x",
            "cd && ls",
            "ls | xargs cat",
            "jq -n env",
        ),
        *(
            "echo $GITHUB_TOKEN",
            "cat < /dev/tcp/host/80",
            "echo 'a",
            "echo " + "a" * 10_000,
            "cat " + "{," * 4900 + "}",
            "echo " + "$(echo " * 900 + ")" * 900,
        ),
    ],
    ids=lambda command: command[:30],
)
def test_these_ask_even_with_echo_allowed(scratch, command):
    rules = [] if "TOKEN" in command else ["Bash(echo *)"]
    assert judge(scratch, command, allow=rules).effect == "ask"


@pytest.mark.parametrize(
    ("rule", "command", "effect"),
    [
        ("Bash(make *)", "make", "allow"),
        ("Bash(make:*)", "CI=1 timeout 60 nice make -j2 2>&1 | tail -5", "allow"),
        ("Bash(make *)", "makefile", "ask"),
        ("Bash(make *)", "make '$(touch M)'", "allow"),
        ("Bash(make *)", "make > ../log", "ask"),
        ("Bash(npm run * --dry)", "npm run x --dry", "allow"),
        ("Bash(make)", "make install", "ask"),
        ("Bash(cat *)", "cat .env", "ask"),
        ("Bash(git commit *)", "git commit -m \"$(cat <<'EOF'\nSay $(this)\nEOF\n)\"", "allow"),
        ("Bash", "anything $((1))", "allow"),
    ],
)
def test_allow_rules(scratch, rule, command, effect):
    assert judge(scratch, command, allow=[rule]).effect == effect


@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "ls && rm x",
        "echo $(rm x)",
        "/bin/rm x",
        "'r'm x",
        "\\rm x",
        "A=1 sudo -n rm x",
        "bash -c 'ls; rm x'",
        "eval rm x",
        "ls | xargs -n1 rm",
        "find . -exec rm {} +",
        "f() { rm x; }",
        "git -C . push",
        "cat secret/key.txt",
        "cp secret/* .",
        "grep -r x .",
    ],
)
def test_a_deny_rule_holds_in_every_mode(scratch, command):
    rules = {"deny": ["Bash(rm *)", "Bash(git push *)", "Read(secret/**)"], "allow": ["Bash"]}
    assert {judge(scratch, command, mode, **rules).effect for mode in ("default", "bypassPermissions")} == {"deny"}


def test_a_redirect_counts_as_an_edit_unless_the_shell_expands_its_target_again(scratch):
    commands = ("echo a > '$(touch M)'", "echo a >&log", "echo a >&'$(touch M)'")
    assert [judge(scratch, command, "acceptEdits").effect for command in commands] == ["allow", "allow", "ask"]


def test_a_hidden_program_asks_where_a_rule_could_forbid_it(scratch):
    assert judge(scratch, "x=rm; $x a", "bypassPermissions", deny=["Bash(rm *)"]).effect == "ask"
    assert judge(scratch, "x=rm; $x a", "bypassPermissions").effect == "allow"


def test_plan_mode_runs_only_what_reads(scratch):
    effects = [
        judge(scratch, command, "plan", allow=["Bash"]).effect for command in ("git log", "make", "ls > f", "cat .env")
    ]
    assert effects == ["allow", "deny", "deny", "ask"]


def test_a_projects_own_ls_or_bare_repository_is_not_read_only(scratch):
    scratch.write("node_modules/.bin/ls", "")
    scratch.write("vendor/HEAD", ""), scratch.write("vendor/objects/x", ""), scratch.write("--output=M", "")
    assert {judge(scratch, command).effect for command in ("ls", "cd vendor && git status", "git log *")} == {"ask"}


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cd src && pytest -q 2>&1 | tail -5", "Bash(pytest *)"),
        ("npm run build -- --prod", "Bash(npm run build *)"),
        ("python -m pytest -x", "Bash(python -m pytest *)"),
        ("uv run pytest", "Bash(uv run pytest *)"),
        ("git add . && git commit -m x", "Bash(git add *)\nBash(git commit *)"),
        ("python tool.py", "Bash(python tool.py)"),
        ("rm -f *.pyc", "Bash(rm -f \\*.pyc)"),
        ("git push", "Bash(git push)"),
        ("sort -o M x", "Bash(sort -o M x)"),
        ("cat .env", "Read(/.env)"),
        ("rm $x", None),
    ],
)
def test_always_proposes_the_narrowest_useful_rule_and_it_then_allows(scratch, command, rule):
    assert judge(scratch, command).suggested_rule == rule
    if rule:
        assert judge(scratch, command, allow=rule.split("\n")).effect == "allow"
        assert judge(scratch, "rm -f / x.pyc", allow=rule.split("\n")).effect == "ask"


def grammar(chance, depth=0):
    def script():
        return grammar(chance, depth + 1)

    def word():
        plain = [
            "a",
            "f",
            "-n",
            "-o",
            "M",
            "--",
            "*",
            "'a b'",
            '"a"',
            "\\",
            "'",
            '"',
            "#",
            "$x",
            "{a,b}",
            "a#",
            "\\\n",
            "$",
            "--output=M",
            "w",
        ]
        nested = [
            "$({})",
            "`{}`",
            '"$({})"',
            "'$({})'",
            "<({})",
            "${{x:-$({})}}",
            '"`{}`"',
            "\\$({})",
            "$'\\''$({})",
            "a[$({})]",
            '"\\"$({})"',
        ]
        return chance.choice(nested).format(script()) if depth < 2 and chance.random() < 0.25 else chance.choice(plain)

    if chance.random() < (0.7 if depth else 0.05):
        return "touch M"
    program = chance.choice(
        [
            "echo",
            "echo",
            "echo",
            "cat",
            "sort",
            "uniq",
            "sed",
            "ls",
            "printf",
            "true",
            "test",
            "x=1",
            "command echo",
            "time echo",
            "[",
        ]
    )
    text = " ".join([program, *(word() + chance.choice(["", "", word()]) for _ in range(chance.randint(0, 3)))])
    text += chance.choice(
        [""] * 8
        + [
            " >M",
            " 2>&1",
            " >/dev/null",
            " <f",
            ">&M",
            " >/dev/null -o M",
            f" <<E\n{word()}\nE",
            f" <<'E'\n{word()}\nE",
            f" <<E\na\nE {word()}",
            f" <<'E' {word()}\nE{word()}\n{word()}\nE\n{word()}",
            f" - <<-'E' 2>&1 | cat {word()}\n\t{word()}\n\tE",
            f" - << E\n{word()}\nE",
            " ]",
        ]
    )
    if depth < 2 and chance.random() < 0.4:
        text += chance.choice([" && ", ";", " | ", "\n", " || ", " #", "\\;", " \\\n", "&"]) + script()
    return chance.choice(
        ["{}"] * 6 + ["({})", "{{ {}; }}", "! {}", "if true; then {}; fi", "for x in a; do {}; done"]
    ).format(text)


def test_no_command_that_the_rules_allow_writes_the_marker(scratch):
    bash, policy, chance = need_program("bash"), make_policy(scratch, allow=["Bash(echo *)"]), random.Random(7)
    scratch.write("f", "b\na\n")
    commands = dict.fromkeys(grammar(chance) for _ in range(12_000))
    allowed = [
        command for command in commands if policy.judge("Bash", RunsCommand(command), "default").effect == "allow"
    ]
    for command in allowed:
        subprocess.run(
            [bash, "-c", command],
            cwd=scratch.root,
            env=scratch.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
        assert not (scratch.root / "M").exists(), command
    assert len(allowed) > 500 and sum("touch M" in command for command in allowed) > 50


def test_a_damaged_command_gets_a_verdict_and_the_rule_that_is_offered_allows_it(scratch):
    chance, rules, offers = random.Random(7), {"deny": ["Read(secret/**)", "Bash(rm *)"]}, 0
    marks = [*"; & | ( ) { } $( ` ' \" \\ # $ = < > * ? [ ] é <<E rm secret".split(), " ", "\n", "a" * 300]
    policy = make_policy(scratch, **rules)
    for _ in range(600):
        command = chance.choice([command for command in EVERYDAY if not command.startswith("git")])
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(command))
            command = command[:at] + chance.choice(marks) + command[at:]
        verdict = policy.judge("Bash", RunsCommand(command), "default")
        if verdict.suggested_rule:
            offers += 1
            assert judge(scratch, command, allow=verdict.suggested_rule.split("\n"), **rules).effect == "allow", command
    assert offers > 50


@pytest.mark.parametrize(
    "command",
    [
        "git diff -U ../outside README.md",
        "cat .?/outside",
        "ls /*/*/*/*/*/*none",
    ],
)
def test_a_read_that_may_reach_further_than_it_seems_asks(scratch, command):
    assert judge(scratch, command).effect == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn TODO --include='*.py' .",
        "grep -r --exclude .env TODO",
        "git -C src status",
        "git status -uno",
        "git diff -U0",
        "git reflog -5",
        "git branch --contains HEAD",
        "git config user.name",
        "jq .environment package.json",
        "sed -n -e 1p -e 3p README.md",
        "ls */*.py",
        "node -v && python3 -V && git stash show --stat",
    ],
)
def test_more_that_only_reads_needs_no_prompt(scratch, command):
    assert judge(scratch, command).effect == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "grep -r --include='.e*' x .",
        "grep -r --exclude='*.py' --include='*.md' x .",
        "grep -r --exclude=.env --include=.env x .",
        "git -C .. status",
        "git -C src diff -- ../.env",
        "git -C src commit",
        "git reflog expire --all",
        "git config user.name x",
        "sed -e 1p -e 'w M' README.md",
        "sed -e p .env",
        "jq -n '$ENV'",
    ],
)
def test_their_near_neighbours_ask(scratch, command):
    assert judge(scratch, command).effect == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("echo 'rm x' | sh", "bash <<< 'rm x'", "bash -c -- 'rm x'", "trap 'rm x' EXIT", "env -S 'rm x'"),
        *("r\\\nm x", "echo `echo \\`rm x\\``", "echo ${x:-`rm x`}", "X=1; cat <<E\n`rm x`\nE", "cp a kept/b"),
        *("coproc if true; then rm x; fi", "echo ${x:-$<(rm x)}"),
    ],
)
def test_a_deny_rule_is_not_passed_by_another_way_in(scratch, command):
    assert judge(scratch, command, "bypassPermissions", deny=["Bash(rm *)", "Edit(kept/**)"]).effect != "allow"


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("python3 - <<'END'\nprint('$(a)')\nEND", "allow"),
        ("cd src && python3 - a <<'END' 2>&1 | tail -5\nprint(1)\nEND\n", "allow"),
        ("python3 - << \"END\"\nprint('`a`')\nEND\ngit status", "allow"),
        ("python3 - <<-END\n\tprint(1)\n\tEND", "allow"),
        ("python3 - <<'END'\nx = 'a\\\nb'  # \u00a0\nEND", "allow"),
        ("git commit -F - <<'END'\nSay `this`\n\nAnd why.\nEND", "allow"),
        ("git commit -q -F - <<'END' && git log -1\nSay it\nEND", "allow"),
        ("python3 - <<'END'\nENDPOINT = 1\n\\\nEND ; touch M\nEND", "allow"),
        ("python3 - <<\\END\nprint('$(a)')\nEND", "allow"),
        pytest.param("python3 - <<'END'\n" + "print(1)\n" * 5000 + "END", "allow", id="long"),
        ("echo \"a <<'END' \n$(touch M)\nEND\n\"", "ask"),
        ("python3 - # <<'END'\ntouch M\nEND", "ask"),
        ("python3 - <<X; python3 - <<'END'\n$(touch M)\nX\nEND", "ask"),
        ("python3 - <<'END' \"\n$(touch M)\nEND\n\"\nEND", "ask"),
        ("python3 - <<'END'\na\nEND\ntouch M", "ask"),
        ("python3 - <<'END' && touch M\na\nEND", "ask"),
        ("python3 - <<'END' > M\na\nEND", "ask"),
        ("python3 - <<END\n$(touch M)\nEND", "ask"),
        ("python3 - <<-END\n\ta\n\tEND\ntouch M\nEND", "ask"),
        ("python3 - <<-END\na\n END\necho '$(touch M)'", "ask"),
        ("python3 - <<END\nEN\\\nD\ntouch M\nEND", "ask"),
    ],
)
def test_a_here_document_needs_no_prompt_and_nothing_rides_on_it(scratch, command, effect):
    assert judge(scratch, command, allow=["Bash(python3 *)", "Bash(git commit *)"]).effect == effect


def test_always_is_not_offered_for_a_script_on_standard_input(scratch):
    assert judge(scratch, "python3 - <<'END'\na\nEND").suggested_rule is None


def test_plan_mode_asks_for_an_allowed_command_and_a_read_only_agent_may_not_run_it(scratch):
    policy = make_policy(scratch, allow=["Bash(pytest *)", "Bash(git log *)"])
    commands = ("pytest -q | tail", "git log", "pytest; make", "pytest > log")
    assert [policy.judge("Bash", RunsCommand(text), "plan").effect for text in commands] == [
        "ask",
        "allow",
        "deny",
        "deny",
    ]
    assert policy.may_change("Bash", RunsCommand("pytest")) and not policy.may_change("Bash", RunsCommand("git log"))
