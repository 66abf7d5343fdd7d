"""Builds scripted runs and plays them through a real governor."""

from dataclasses import dataclass, field

from governor import Governor, LoopDetector, Outcome, Step, ToolCall


def call(name, result="", error=False, **arguments):
    return ToolCall(name=name, arguments=arguments, result=result, error=error)


def step(name, result="", error=False, **arguments):
    return Step(calls=[call(name, result, error, **arguments)])


def shell(command, result="", error=False):
    return step("bash", result, error, command=command)


def edit(number, path="app.py"):
    return step("edit", "ok", path=path, old=f"x = {number}", new=f"x = {number + 1}")


def read(number):
    return step("read", f"def part_{number}():\n    return {number}", path=f"part_{number}.py")


def rounds(count, make):
    """The steps that `make(number)` gives, one or a list, for each round."""
    made = map(make, range(count))
    return [each for one in made for each in (one if isinstance(one, list) else [one])]


def spaced(steps, seconds):
    return [each.model_copy(update={"at": seconds * n}) for n, each in enumerate(steps, 1)]


LISTING = shell("ls", "app.py\nREADME.md")
FAILING = shell("make test", "test_total FAILED: 41 != 42", error=True)


@dataclass
class Played:
    """What happened, by step number."""

    nudges: dict[int, object] = field(default_factory=dict)
    refused: list[int] = field(default_factory=list)
    halted: int | None = None
    outcome: Outcome | None = None

    @property
    def nudged(self):
        return min(self.nudges, default=None)


def play(steps, *, obey=None, escalation=None, **options):
    """Record `steps`. With `obey`, a refused call's result is `obey(refusal)`."""
    governor = Governor(LoopDetector(**options), defaults=False, log=False, escalation=escalation)
    played = Played()
    with governor.start_sync() as run:
        for number, each in enumerate(steps, 1):
            refusals = [run.check_call(made.name, made.arguments) for made in each.calls]
            if any(refusals):
                played.refused.append(number)
                if obey:
                    each = Step(calls=[each.calls[0].model_copy(update=obey(refusals[0]))])
            verdict = run.record(each)
            if verdict.action == "nudge":
                played.nudges[number] = verdict
            if verdict.action == "halt":
                played.halted, played.outcome = number, run.outcome
                break
    return played
