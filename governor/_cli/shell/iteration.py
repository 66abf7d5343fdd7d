"""One step of `governor run`: the command, then the score, then the check."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import anyio

from governor import LoopDetector, PermanentError, Run, Step, Usage
from governor._cli.output import explain
from governor._cli.shell.agent_output import AgentOutput, Attempt
from governor._cli.shell.checks import Check, measure
from governor._cli.shell.launcher import Launcher, launcher
from governor._cli.shell.prompt import Prompt
from governor._cli.shell.working_tree import WorkingTree
from governor._transcripts.agent_stream import AgentStream

if TYPE_CHECKING:
    from governor._cli.shell.gateways import Gateways
    from governor._gateway.private import Private


@dataclass(kw_only=True)
class Iteration:
    command: Sequence[str]
    check: Check | None
    marker: str | None
    score: str | None
    model: str | None
    stdout_to: int
    tree: WorkingTree
    detectors: Sequence[LoopDetector]
    is_dry_run: bool
    gateways: "Gateways | None" = None
    prompt: Prompt = field(default_factory=Prompt)
    stream: AgentStream = field(default_factory=AgentStream)

    async def is_already_done(self, run: Run) -> bool:
        async with launcher(_variables(run, run.iterations, None)) as commands:
            return self.check is not None and await self.check.passes(commands)

    async def __call__(self, run: Run) -> Step:
        # The nudge may quote a tool's name, and so hold what no environment variable can.
        nudge = run.nudge and run.nudge.replace("\0", "").encode(errors="replace").decode()
        await self.tree.remember()
        variables = _variables(run, run.iterations + 1, nudge)
        async with self._paying_if_cut_short(run), launcher(variables) as commands:
            attempt = partial(self._attempt, commands, nudge)
            step, has_marker = await (
                self.gateways.around(run, attempt) if self.gateways else attempt()
            )
            await self._charge(run, step)
            if await self.tree.is_new():
                for detector in self.detectors:
                    detector.reset(run)
            score = None if self.score is None else await measure(commands, self.score)
            ending = await self._ending(commands, has_marker)
        if self.gateways and not ending["done"]:
            self.gateways.pass_on_stop(run)
        return step.model_copy(update={"cost": None, "usage": None, "score": score, **ending})

    async def _attempt(
        self, commands: Launcher, nudge: str | None, private: "Private | None" = None
    ) -> Attempt:
        output = AgentOutput(self.stream, self.marker)
        try:
            status = await commands.run(
                private.command if private else self.command,
                stdout_to=self.stdout_to,
                keep_stdout=output.stdout.add,
                keep_stderr=output.stderr.add,
                prompt=self.prompt,
                nudge=nudge,
                variables=private.variables if private else None,
                must_end=lambda: private is not None and private.is_ignored,
            )
        except OSError as error:
            if error.filename is None:  # the machine's trouble, which may pass
                raise
            raise PermanentError(explain(error)) from None
        return output.attempt(status, nudge)

    async def _charge(self, run: Run, step: Step) -> None:
        """At once, so that the money is counted even if the check is cut short."""
        usage = step.usage and self._with_model(step.usage)
        if step.cost is not None or usage:
            await run.charge(step.cost, usage=usage, final=True)

    @asynccontextmanager
    async def _paying_if_cut_short(self, run: Run) -> AsyncIterator[None]:
        """For what the agent had used when a deadline or a kill ended it."""
        self.stream.start()
        try:
            yield
        finally:
            if not self.gateways and (report := self.stream.finish()):
                with anyio.CancelScope(shield=True):
                    await self._charge(run, report.step)

    def _with_model(self, usage: Usage) -> Usage:
        model = self.model or usage.model or _model_in(self.command)
        parts = tuple(map(self._with_model, usage.parts))
        return usage.model_copy(update={"model": model, "parts": parts})

    async def _ending(self, commands: Launcher, has_marker: bool) -> dict[str, object]:
        if self.check is None or (self.marker and not has_marker):
            return {"done": has_marker}
        if await self.check.passes(commands):
            return {"done": True, "error": None, "blocked": None}  # the proof outweighs both
        # The runtime logs the claim as a false done, but a dry run would take it at its word.
        return {"done": has_marker and not self.is_dry_run}


def _variables(run: Run, number: int, nudge: str | None) -> dict[str, str]:
    return {
        "GOVERNOR_RUN_ID": run.id,
        "GOVERNOR_ITERATION": str(number),
        "GOVERNOR_NUDGE": nudge or "",
    }


def _model_in(command: Sequence[str]) -> str | None:
    """Codex's stream names no model, but its command line may."""
    words = [part for word in command for part in word.split("=", 1)]
    flags = ("--model", "-m") if "codex" in command[0] else ("--model",)
    return next((value for flag, value in pairwise(words) if flag in flags), None)
