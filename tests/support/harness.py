"""The real app, in this process, on a scratch project and a scripted model."""

import asyncio

import anyio

from tests.support.model_server import call, until
from zagent_lsp.app.application import open_app
from zagent_lsp.config import trust
from zagent_lsp.ports.access import Answer, QuestionSupport
from zagent_lsp.workspace.workspace import Workspace


class Agent:
    """The app starts at first use, so a test can set up files and variables before."""

    def __init__(self, scratch, model, editor=None):
        self.scratch, self.model = scratch, model
        self.workspace = Workspace([scratch.root], editor)
        self.events, self.asked = [], []
        self.answer = "allow"
        """A decision, an `Answer`, a function of the request that gives either, or None to leave it waiting."""
        self.support = QuestionSupport()
        self.app = self.session = self._task = None

    async def ask(self, request):
        self.asked.append(request)
        answer = await until(lambda: self.answer(request) if callable(self.answer) else self.answer, 170)
        return Answer(answer) if isinstance(answer, str) else answer

    async def start(self, **options):
        if self.app is None:
            self._stop = asyncio.Event()
            self._task = asyncio.create_task(self._live())
            await until(lambda: self.app or self._task.done())
        if self.session is None or options:
            self.session = await self.app.new_session(**options)
        return self.session

    async def close(self):
        if self._task:
            self._stop.set()
            await self._task
        self.app = self._task = None

    async def restart(self):
        await self.close()
        await self.start()
        self.session = await self.app.resume_session(self.session.id)

    async def begin(self, text, attachments=()):
        return (await self.start()).start_turn(text, attachments)

    async def run(self, text="go", attachments=()):
        with anyio.fail_after(120):
            return await (await self.begin(text, attachments)).result()

    async def use(self, name, /, **arguments):
        """One turn with one call. Returns its `tool_finished`."""
        self.model.script(call(name, **arguments))
        result = await self.run()
        assert result.status == "completed", result
        return self.seen("tool_finished")[-1]

    async def trust(self):
        await self.start()
        services = self.services
        if request := services.configuration(services.project(self.scratch.root)).untrusted:
            trust.grant(services.dirs, request)

    @property
    def services(self):
        return self.app._services

    @property
    def parts(self):
        """The inside of the session, for what its facade does not show."""
        return self.session._parts

    @property
    def history(self):
        return self.parts.recorder.history

    def seen(self, kind):
        return [event.payload for event in self.events if event.type == kind]

    @property
    def warnings(self):
        return "\n".join(warning.message for warning in self.seen("warning"))

    async def wait_for(self, kind, count=1):
        await until(lambda: len(self.seen(kind)) >= count)
        return self.seen(kind)[count - 1]

    async def _live(self):
        async with open_app(
            workspace=self.workspace,
            approver=self,
            listen=self.events.append,
            environ=self.scratch.env,
            question_support=lambda _: self.support,
        ) as self.app:
            await self._stop.wait()
