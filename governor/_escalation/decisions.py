"""The Decisions protocol: the three questions, and what counts as an answer to them."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from governor._escalation.classifier import Classification, ClassifierError
from governor._values.step import Usage

QUESTIONS = {
    "run_state": {
        "type": "choice",
        "instructions": (
            "This is the transcript of an AI agent at work on a user's task. "
            "Going by its latest steps, which one state is the run in?"
        ),
        "criteria": {
            "progressing": "New actions or new results are bringing the goal nearer.",
            "stuck": (
                "An error or missing information blocks the agent. "
                "It tries different things, and none gets it past the obstacle."
            ),
            "looping": "The same tool calls or the same reasoning recur with an unchanged outcome.",
        },
    },
    # classify-1 ignores the criteria of a yes/no question, so the instructions say it all.
    "is_repeating": {
        "type": "noul",
        "instructions": (
            "In the last third of this transcript, does the agent reissue an earlier tool call "
            "with identical arguments and get an identical result?"
        ),
    },
    "completion": {
        "type": "score",
        "instructions": "How near to done is the task that the user set?",
        "criteria": [
            "Barely begun: little or nothing that the task asks for has been achieved.",
            "Partly done: some of the task has been achieved, and real work remains.",
            "All but finished: the task has been achieved, or only a last touch remains.",
        ],
    },
}


def request_body(model: str, transcript: str) -> dict[str, object]:
    return {"model": model, "state": {"text": transcript}, "questions": QUESTIONS}


def estimate_tokens(transcript: str) -> int:
    """The input tokens of one request: each question bills the whole transcript again."""
    return round(len(QUESTIONS) * (len(transcript) / 2.8 + 200))


def _loggable(value: object) -> object:
    return value if isinstance(value, str) and re.fullmatch(r"[\w./:@+-]{1,128}", value) else None


_Identifier = Annotated[str | None, BeforeValidator(_loggable)]
_Probability = Annotated[float, Field(ge=0, le=1)]
_Tokens = Annotated[int, Field(ge=0, le=10**12)]


class _Part(BaseModel):
    # Strict, because `true` and "0.8" are not probabilities.
    model_config = ConfigDict(strict=True, allow_inf_nan=False, hide_input_in_errors=True)


class _States(_Part, extra="forbid"):
    progressing: _Probability
    stuck: _Probability
    looping: _Probability


class _RunState(_Part):
    type: Literal["choice"]
    choice: Literal["progressing", "stuck", "looping"]
    probabilities: _States


class _IsRepeating(_Part):
    type: Literal["noul"]
    noul: _Probability


class _Completion(_Part):
    type: Literal["score"]
    score: Annotated[float, Field(ge=0, le=2)]
    probabilities: dict[Literal["0", "1", "2"], _Probability] | None = None


class _Answers(_Part):
    run_state: _RunState
    is_repeating: _IsRepeating
    completion: _Completion


class _Usage(_Part):
    input_tokens: _Tokens
    output_tokens: _Tokens = 0
    cost: Annotated[float, Field(ge=0, le=1e6)] | None = None


class _Reply(_Part):
    answers: _Answers
    usage: _Usage | None = None
    id: _Identifier = None
    model: _Identifier = None


def read_reply(body: object, *, transcript: str, token_price: float) -> Classification:
    """The answer in `body`. Where the server names no cost, it is estimated, never zero."""
    try:
        reply = _Reply.model_validate(body)
    except ValidationError as error:
        fault = error.errors()[0]
        # Deeper parts of the path can be the server's own text.
        where = ".".join(map(str, fault["loc"][:3])) or "the body"
        message = f"the classifier's reply is not valid at {where}: {fault['type']}"
        raise ClassifierError(message, status=200) from None
    used, answers = reply.usage, reply.answers
    cost = used.cost if used else None
    tokens = used.input_tokens if used and used.input_tokens else estimate_tokens(transcript)
    return Classification(
        **answers.run_state.probabilities.model_dump(),
        repeating=answers.is_repeating.noul,
        completion=answers.completion.score,
        cost=tokens * token_price if cost is None else cost,
        cost_estimated=cost is None,
        usage=Usage(model=reply.model, **used.model_dump(exclude={"cost"})) if used else None,
        id=reply.id,
        model=reply.model,
    )
