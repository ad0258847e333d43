"""The tools. Their docstrings are what the model reads."""

import re
import signal as signals
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated, Literal

from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from ecluse import files
from ecluse.agents.mcp import reports
from ecluse.api.calls import Plan, Question
from ecluse.api.jobs import Chunk
from ecluse.api.results import Detached, Finished, Permit, Reply
from ecluse.api.verdict import Answer
from ecluse.grants.model import FORMS

if TYPE_CHECKING:
    from ecluse.client import AsyncClient

#: The formats that models take, by their first bytes.
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
_Seconds = Annotated[float, Field(ge=0, le=600)]
_Grants = Annotated[tuple[str, ...], Field(description=f"Further access to ask for: {FORMS}.")]


class Tools:
    client: "AsyncClient"  # set with `session`, at the first call

    def __init__(self) -> None:
        self.session = ""
        self.changing = (
            *(self.run, self.write_job, self.signal_job, self.publish_port),
            *(self.write_file, self.edit_file, self.move_file, self.delete_file),
        )
        self.harmless = (
            *(self.read_job, self.read_file, self.list_files, self.search_files),
            *(self.check, self.get_diff, self.submit_plan, self.ask_question),
        )

    async def run(
        self,
        command: str,
        cwd: str = "",
        grants: _Grants = (),
        stdin: str = "",
        interactive: bool = False,
        wait: _Seconds = 50,
        time_limit: float | None = None,
    ) -> str:
        """Run a bash command in the sandbox, in a fresh shell, from `cwd` in the workspace.

        A command that still runs after `wait` seconds goes on as a job: give 0 for a server.
        `interactive` keeps its input open for write_job. `time_limit` is in seconds.
        """
        output, end = reports.OutputText(), ""
        events = self.client.execute(
            self.session,
            command,
            cwd,
            grants=grants,
            limits={} if time_limit is None else {"wall_time": time_limit},
            stdin=stdin.encode(),
            interactive=interactive,
            detach_after=wait,
        )
        async with aclosing(events):
            async for event in events:
                match event:
                    case Permit():
                        end = _require(event)
                    case Chunk():
                        output.add(event)
                    case Detached():
                        end += f"It goes on as job {event.job_id}; read_job follows it."
                    case Finished():
                        end += reports.finished(event)
        return f"{output}{end}"

    async def read_job(self, job_id: str, wait: _Seconds = 0) -> str:
        """A job's new output and its state. Waits up to `wait` seconds for it to end."""
        state = await self.client.read_job(self.session, job_id, wait, until_end=True)
        end = reports.finished(state.finished) if state.finished else "It is still running."
        return f"{reports.OutputText(state.output)}{end}"

    async def write_job(self, job_id: str, text: str = "", close: bool = False) -> str:
        """Send text to the input of an interactive job. `close` then ends that input."""
        await self.client.write_job(self.session, job_id, text.encode(), close)
        return "Sent."

    async def signal_job(
        self, job_id: str, signal: Literal["INT", "TERM", "HUP", "KILL"] = "TERM"
    ) -> str:
        """Send a signal to a job. KILL ends all of its processes."""
        await self.client.signal_job(self.session, job_id, signals.Signals[f"SIG{signal}"])
        return "Sent."

    async def publish_port(self, port: Annotated[int, Field(ge=1, le=65535)]) -> str:
        """Let the user's browser reach a server that is running in the sandbox."""
        published = await self.client.publish_port(self.session, port)
        said = _require(published.permit) if published.permit else ""
        return f"{said}The user can open http://localhost:{published.host_port}."

    async def read_file(self, path: str, first_line: int = 1, max_lines: int = 2000) -> str | Image:
        """Read a text file or an image. Paths are absolute, or relative to the workspace."""
        result = await self.client.access_file(
            self.session, files.Read(path, first_line, max_lines)
        )
        said, data = _require(result.permit), result.content and result.content.data
        if data and (kind := _IMAGE.match(data)):
            return Image(data=data, format=kind.lastgroup)
        return said + reports.file_result(result)

    async def list_files(self, path: str = ".", recursive: bool = False, glob: str = "") -> str:
        """List a folder, or what matches `glob` in it."""
        return await self._access(files.ListFolder(path, recursive, glob, reports.MAX_RESULTS))

    async def search_files(
        self, pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False
    ) -> str:
        """Find the lines that match an RE2 regular expression, in a file or below a folder."""
        return await self._access(
            files.Search(pattern, path, glob, False, ignore_case, reports.MAX_RESULTS)
        )

    async def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all that it holds."""
        return await self._access(files.Write(path, content))

    async def edit_file(self, path: str, old: str, new: str, everywhere: bool = False) -> str:
        """Replace the text `old`, which must occur exactly once unless `everywhere` is set."""
        return await self._access(files.Patch(path, (files.Replacement(old, new, everywhere),)))

    async def move_file(self, path: str, destination: str, overwrite: bool = False) -> str:
        """Rename a file or folder. `destination` is its new name, not a folder to move it into."""
        return await self._access(files.Move(path, destination, overwrite))

    async def delete_file(self, path: str, recursive: bool = False) -> str:
        """Delete a file or an empty folder, or with `recursive` a whole folder."""
        return await self._access(files.Delete(path, recursive))

    async def check(self, command: str, cwd: str = "", grants: _Grants = ()) -> str:
        """Tell whether a command would be allowed, asked about or denied, and why. Runs nothing."""
        checked = await self.client.check(self.session, command, cwd=cwd, grants=grants)
        return reports.verdict(checked.verdict)

    async def get_diff(self) -> str:
        """Show all that these tools have changed so far, as a unified diff."""
        difference = await self.client.get_diff(self.session)
        return reports.cut(difference.diff) or reports.changes(difference.changes) or "No changes."

    async def submit_plan(
        self,
        summary: str,
        steps: tuple[str, ...] = (),
        files: tuple[str, ...] = (),
        dependencies: tuple[str, ...] = (),
        verification: str = "",
        commands: tuple[str, ...] = (),
    ) -> str:
        """While Ecluse only permits reading, put a plan to the user. Acceptance lets work start."""
        plan = Plan(summary, steps, files, dependencies, verification, commands)
        words = _answer(await self.client.submit_plan(self.session, plan))
        return f"The plan is accepted. {words}".strip()

    async def ask_question(self, text: str, options: tuple[str, ...] = ()) -> str:
        """Put a question to the user, and wait for the answer."""
        return _answer(await self.client.ask_question(self.session, Question(text, options)))

    async def _access(self, request: files.FileRequest) -> str:
        result = await self.client.access_file(self.session, request)
        return _require(result.permit) + reports.file_result(result)


def _require(permit: Permit) -> str:
    """What the person said, as a line."""
    if not permit.granted:
        raise ToolError(
            " ".join(dict.fromkeys(["Not done.", permit.verdict.reason, permit.message]))
        )
    return permit.message and f"The user says: {permit.message}\n"


def _answer(reply: Reply) -> str:
    if reply.answer is not Answer.ACCEPTED:
        raise ToolError(f"Not accepted ({reply.answer}). {reply.message}".strip())
    return reply.message
