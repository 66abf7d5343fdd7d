import pytest

from governor._escalation.classifier import Classification, ClassifierError, Thresholds
from governor._escalation.supervise import supervise
from governor._values.step import Step
from tests.escalation.server import (
    LOOPING,
    LOOPING_AGAIN,
    PROGRESSING,
    STUCK,
    DecisionsServer,
    error,
)


class Listener:
    async def classify(self, transcript):
        self.transcript = transcript
        return Classification(progressing=1, stuck=0, looping=0, repeating=0)


@pytest.mark.parametrize(
    ("reply", "action"),
    [(LOOPING, "halt"), (LOOPING_AGAIN, "halt"), (STUCK, "nudge"), (PROGRESSING, "continue")],
)
async def test_the_recorded_replies(reply, action):
    with DecisionsServer(reply) as server:
        assert await supervise("[user]\nFix it.", server.classifier()) == action


async def test_the_classifiers_thresholds_decide():
    with DecisionsServer(LOOPING) as server:
        strict = server.classifier(thresholds=Thresholds(halt_repeating=0.9))
        assert await supervise("[user]\nFix it.", strict) == "nudge"


@pytest.mark.parametrize(
    "transcript",
    [
        "[user]\nFix it.\n\n[assistant]\nTrying token=hunter2",
        [Step(user="Fix it."), {"text": "Trying token=hunter2"}],
    ],
)
async def test_any_classifier_gets_masked_text(transcript):
    listener = Listener()
    assert await supervise(transcript, listener) == "continue"
    assert listener.transcript == "[user]\nFix it.\n\n[assistant]\nTrying token=[secret-1]"


@pytest.mark.parametrize("transcript", ["", " \n", [], None, b"text", Step(text="one")])
async def test_what_is_no_transcript_is_refused(transcript):
    with pytest.raises((TypeError, ValueError), match="transcript"):
        await supervise(transcript, Listener())


async def test_the_default_classifier_needs_a_key(monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    with pytest.raises(ValueError, match="OPENROUTER_API_KEY"):
        await supervise("[user]\nFix it.")


async def test_a_failure_is_not_passed_off_as_an_answer():
    with DecisionsServer(error(401)) as server, pytest.raises(ClassifierError, match="401"):
        await supervise("[user]\nFix it.", server.classifier())


async def test_a_classifier_must_keep_the_contract():
    class Talker:
        async def classify(self, transcript):
            return "halt"

    with pytest.raises(TypeError, match="must return a Classification"):
        await supervise("text", Talker())
    with pytest.raises(TypeError, match="async classify"):
        await supervise("text", "scaledown")
