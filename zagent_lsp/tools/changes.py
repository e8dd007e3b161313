"""What the editing tools share: the guarded change to one file, and its result in words."""

from collections.abc import Awaitable, Callable, Sequence

import anyio.to_thread

from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.editor import Diagnostic
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.tools.intelligence import describe_new_errors
from zagent_lsp.workspace import guards, notebooks, pdf, syntax
from zagent_lsp.workspace.buffer_state import plain_text
from zagent_lsp.workspace.diff import count_changes
from zagent_lsp.workspace.files import Edited, SessionFiles
from zagent_lsp.workspace.matching import NotFoundError
from zagent_lsp.workspace.workspace import Content, Rewrite


class Target:
    """A file that a call changes."""

    def __init__(self, files: SessionFiles, given: str, origin: "Target | None" = None) -> None:
        """`origin` is the file that the same call moves here."""
        self._files, self._origin = files, origin
        self.path = files.locate(given)
        self.real = real_path(self.path)
        self.name = files.name(self.real)
        files.reads.reached_by(self.real, self.path)
        self._was_quotable = files.reads.may_quote(self.real)

    @property
    def may_quote(self) -> bool:
        """Whether a result may hold the file's text. Permission to edit a file is not permission to read it.

        It is judged anew each time, since an earlier call of the reply may have put a link at that path.
        """
        is_quotable = self._was_quotable and self._files.reads.may_quote(self.path)
        return is_quotable and (self._origin is None or self._origin.may_quote)

    def overwrite(self, text: str, edit_tool: str) -> Rewrite:
        """Creates the file, or replaces all of it. A refusal points to `edit_tool`."""
        new = plain_text(text)

        def rewrite(content: Content | None) -> str:
            if content and _is_binary(content):
                raise ToolError(f"{self.name} is a binary file. Delete it first, if it is to be replaced.")
            stored = content.plain if content else ""
            if notebooks.is_notebook(self.real):
                return self._overwrite_notebook(stored, new, edit_tool)
            self._check_overwrite(stored, new, edit_tool)
            return new if content else text

        return rewrite

    def edit(self, change: Callable[[str], str], if_missing: str | None) -> Rewrite:
        """Applies `change` to the text that the model reads. A missing file is refused with the hint `if_missing`."""

        def rewrite(content: Content | None) -> str:
            if content is None and if_missing:
                raise ToolError(f"{self.name} does not exist. {if_missing}")
            if content and _is_binary(content):
                raise ToolError(f"{self.name} is a binary file, which cannot be edited as text.")
            text = content.plain if content else ""
            try:
                if notebook := notebooks.load(self.real, text):
                    return notebook.rewritten(change(notebook.sources()))
                if notebooks.is_notebook(self.real) and not text.strip():
                    return _as_notebook(None, change(text))
                return change(text)
            except NotFoundError as error:
                raise (error if self.may_quote else ToolError(f"{error.summary} Read the file first.")) from None

        return rewrite

    async def describe(self, edited: Edited, known_errors: Sequence[Diagnostic] | None) -> str:
        """The edit's result, for the model. `known_errors` are the editor's, from before the edit."""
        if not edited.diff:
            return f"{self.name} already has that content."

        def compare() -> tuple[str, str]:
            before, after = (notebooks.editable_text(self.real, text) for text in (edited.before or "", edited.after))
            added, removed = count_changes(before, after)
            done = f"{'Created' if edited.created else 'Edited'} {self.name} (+{added} -{removed} lines)."
            return done, syntax.report(self.real, edited.before, edited.after, quote=self.may_quote)

        done, syntax_errors = await anyio.to_thread.run_sync(compare)
        errors = await describe_new_errors(self._files, self.real, [] if edited.created else known_errors)
        return "\n".join(filter(None, [done, edited.external_changes, syntax_errors, errors if self.may_quote else ""]))

    def _check_overwrite(self, old: str, new: str, edit_tool: str) -> None:
        # An unread file is refused before the other guards compare anything with its text.
        self._files.reads.require_seen(self.real, self.name, old, old, edit_tool)
        guards.refuse_line_numbers(self.real, old, new)
        self._files.reads.require_seen(self.real, self.name, old, new, edit_tool)
        if old:
            guards.refuse_elision(old, new)

    def _overwrite_notebook(self, stored: str, text: str, edit_tool: str) -> str:
        notebook = notebooks.load(self.real, stored)
        sources = notebooks.editable_text(self.real, text) if notebooks.is_json(text) else text
        self._check_overwrite(notebook.sources() if notebook else stored, notebooks.without_outputs(sources), edit_tool)
        return _as_notebook(notebook, text)


async def preview_if_readable(targets: Sequence[Target], preview: Callable[[], Awaitable[str]]) -> str:
    """The diff to approve. Empty for a change that fails on a file that the model may not read.

    The error would tell what the file holds, so the user is asked first.
    """
    try:
        return await preview()
    except ToolError:
        if all(target.may_quote for target in targets):
            raise
        return ""


def _as_notebook(old: notebooks.Notebook | None, text: str) -> str:
    """`text` is a whole notebook, as its JSON or as its cells."""
    if notebooks.is_json(text):
        notebooks.require_valid(text)
        return text
    return (old or notebooks.empty()).rewritten(notebooks.without_outputs(text))


def _is_binary(content: Content) -> bool:
    return content.is_binary or (content.file is not None and pdf.is_pdf(content.file.data))
