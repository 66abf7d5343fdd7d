"""One question to a classifier, outside any run."""

from collections.abc import Iterable, Mapping
from typing import Any

from governor._escalation.classifier import Action, Classification, Classifier, thresholds_of
from governor._escalation.scaledown import ScaleDown
from governor._escalation.transcript import prepare, render
from governor._values.step import Step

_Steps = Iterable[Step | Mapping[str, Any]]


async def supervise(transcript: str | _Steps, classifier: Classifier | None = None) -> Action:
    """Ask `classifier`, or `ScaleDown()`, whether to `"continue"`, `"nudge"` or `"halt"`.

    `transcript` is bracket text or steps, and is masked and cut before it is sent. Among steps,
    a first `Step(user=...)` is the task. If the classifier fails, its error is raised.
    """
    text = prepare(transcript) if isinstance(transcript, str) else _render(transcript)
    if classifier is None:
        classifier = ScaleDown()
    elif not isinstance(classifier, Classifier):
        raise TypeError(
            f"classifier must have an async classify(transcript), as ScaleDown() does; "
            f"{type(classifier).__name__} has none"
        )
    thresholds = thresholds_of(classifier)
    answer = await classifier.classify(text)
    if not isinstance(answer, Classification):
        raise TypeError(f"classify() must return a Classification, not {type(answer).__name__}")
    return thresholds.action(answer)


def _render(given: _Steps) -> str:
    if isinstance(given, bytes | Mapping | Step) or not isinstance(given, Iterable):
        raise TypeError(f"transcript must be text or a list of steps, not {type(given).__name__}")
    steps = [Step.model_validate(step) for step in given]
    if not steps:
        raise ValueError("transcript has no steps: pass what the agent has done")
    first = steps[0]
    if first.user and not (first.text or first.calls or first.error):
        return render(first.user, steps[1:])
    return render("", steps)
