"""The client and the loopback server agree with OpenRouter's own models.

Validation alone would drop unknown fields and coerce types, so each body makes a round trip.
"""

import pytest

from tests.escalation.server import LOOPING, PROGRESSING, STUCK, DecisionsServer, error

components = pytest.importorskip("openrouter.components")
errors = pytest.importorskip("openrouter.errors")


def round_trip(model, body):
    return model.model_validate(body).model_dump(mode="json")


async def test_the_request():
    with DecisionsServer(LOOPING) as server:
        await server.classifier().classify("[user]\nFix it.")
    body = server.requests[0].body
    assert round_trip(components.DecisionsRequest, body) == body


@pytest.mark.parametrize("body", [LOOPING, STUCK, PROGRESSING])
def test_the_replies(body):
    assert round_trip(components.DecisionsResponse, body) == body


def test_an_error():
    body = error(400, metadata={"error_type": "context_length_exceeded"}).body
    assert round_trip(errors.BadRequestResponseErrorData, body)["error"] == body["error"]
