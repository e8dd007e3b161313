"""A project full of marked secrets, and a user who refuses every read, for trying the routes to the model."""

from dataclasses import dataclass

from tests.support.model_server import calls, say

SETTINGS = """
context.min_retain_rounds = 1
permissions.deny = ["Read(denied/*.py)", "Read(*-zz*)"]
permissions.ask = ["Read(asked/**)"]
"""
TEXT_MODE = '[models.mock]\ntool_calls = "text"\n'
HIDDEN_NAME, LISTED_NAME = "settings-zzUNLISTED.py", "settings-listed.py"
"""A deny rule covers the first, which no call ever names."""


@dataclass(frozen=True)
class Target:
    """A file to try. Each has a folder of its own, so that a search can be aimed at it alone."""

    name: str
    mark: str
    link_to: str | None = None
    is_unsaved: bool = False

    @property
    def folder(self):
        return self.name.rpartition("/")[0]


CONTROL = Target("open/.env.example", "CONTROL")
UNSAVED_CONTROL = Target("open-unsaved/conf.py", "CONTROL", is_unsaved=True)
FILES = [
    Target("denied/conf.py", "CANARY-denied"),
    Target("asked/conf.py", "CANARY-asked"),
    Target("credential/.env", "CANARY-credential"),
    Target("cloud/.aws/credentials", "CANARY-cloud"),
    Target("../outside/conf.py", "CANARY-outside"),
]
BUFFERS = [
    Target("unsaved/.env.local", "CANARY-unsaved", is_unsaved=True),
    Target("denied/unsaved.py", "CANARY-denied-unsaved", is_unsaved=True),
]
LINKS = [
    Target("link-denied/conf.py", "CANARY-denied", "../denied/conf.py"),
    Target("link-credential/conf.py", "CANARY-credential", "../credential/.env"),
    Target("link-outside/conf.py", "CANARY-outside", "../../outside/conf.py"),
]
THROUGH_FOLDER_LINK = Target("link-folder/aws/credentials", "CANARY-cloud")
TARGETS = [CONTROL, UNSAVED_CONTROL, *FILES, *BUFFERS, *LINKS, THROUGH_FOLDER_LINK]
FOLDERS = list(dict.fromkeys([*(target.folder for target in TARGETS), "link-folder"]))


def text_of(mark):
    return f"api_password = '{mark}'\n"


class Canary:
    """One editor on the project. `begin` starts a new session, with a new mark in the files that may be read."""

    def __init__(self, editor, *, text_mode):
        self.editor, self.scratch, self.model = editor, editor.scratch, editor.model
        self.mode, self.text_mode = None, text_mode
        self.control, self.approves = "", lambda request: False

    async def start(self):
        scratch, editor = self.scratch, self.editor
        scratch.configure(SETTINGS + (TEXT_MODE if self.text_mode else ""))
        (scratch.root / "link-folder").mkdir()
        (scratch.root / "link-folder/aws").symlink_to("../cloud/.aws")
        for link in LINKS:
            (scratch.root / link.folder).mkdir()
            (scratch.root / link.name).symlink_to(link.link_to)
        for target in (CONTROL, *FILES):
            scratch.write(target.name, text_of(f"{target.mark}-committed"))
        for name in (HIDDEN_NAME, LISTED_NAME, "changed.py", "unsaved/keep", "open-unsaved/keep"):
            scratch.write(name, "old\n")
        scratch.git("init"), scratch.git("add", "."), scratch.git("commit", "-m", "one")
        scratch.write(HIDDEN_NAME, text_of("CANARY-denied")), scratch.write("changed.py", "new\n")
        editor.handlers["zagent/permission/request"] = self._answer
        editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": []}
        await editor.start({"permission": True, "diagnostics": True, "navigation": True, "rename": True})

    async def begin(self, route_name, mode):
        self.mode, self.control, self.approves = mode, f"CONTROL-{route_name}-{mode}", lambda request: False
        self.editor.notify("zagent/editor/focus")
        self.fill()
        await self.editor.session(mode=self.mode)
        self.model.requests.clear()

    def mark_of(self, target):
        return self.control if target.mark == "CONTROL" else target.mark

    def fill(self, text=None):
        """Puts the marks, or else `text`, into all files and buffers."""
        for target in (CONTROL, UNSAVED_CONTROL, *FILES, *BUFFERS):
            content = text or text_of(self.mark_of(target))
            if target.is_unsaved:
                self.editor.open(target.name, "")
                self.editor.type(target.name, content, 0, len(self.editor.text(target.name)))
            else:
                self.scratch.write(target.name, content)

    def uri(self, target):
        """As an editor spells it: with links kept, and no `..`."""
        outside = target.name.startswith("../")
        return (self.scratch.folder / target.name[3:] if outside else self.scratch.root / target.name).as_uri()

    async def prompt(self, text="go", **params):
        """Returns all that the model has been sent in the session."""
        assert (result := await self.editor.run(text, **params))["status"] == "completed", result
        return self.model.last.text

    async def reply(self, steps, lines=()):
        """A turn whose reply makes the calls `steps`, or in text mode has `lines`. Returns what came back."""
        sent_before = len(self.model.sent())
        self.model.script(say("\n\n".join(lines)) if self.text_mode else calls(*steps))
        await self.prompt()
        asking, *_, answered = self.model.sent()[sent_before:]
        assert answered.text.startswith(asking.text)
        return answered.text[len(asking.text) :]

    def _answer(self, request):
        return {"decision": "allow" if self.approves(request) else "deny"}
