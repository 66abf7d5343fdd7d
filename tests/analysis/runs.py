"""Recorded runs to analyse, and the command line to do it with."""

import json
from hashlib import sha256

from click.testing import CliRunner

from governor import RecordedRun, Step
from governor._analysis.pricing import Pricing
from governor._analysis.recording import Recording
from governor._cli.main import main

_LETTERS = str.maketrans("0123456789abcdef", "ghjklmnpqrstvwxz")
HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>[bold red]\x1b[2J\x07\ud800"


def looping(count, **fields):
    call = {"name": "shell", "arguments": {"cmd": "make"}, "result": "no rule", "error": True}
    return [{"calls": [call], **fields}] * count


def working(count, **fields):
    """Steps that are alike in nothing but their tool."""
    words = (sha256(bytes(n)).hexdigest().translate(_LETTERS) for n in range(count))
    calls = ({"name": "read", "arguments": {"path": w[:20]}, "result": w[20:]} for w in words)
    return [{"calls": [call], **fields} for call in calls]


def recording(steps, outcome=None, id="run", **settings):
    steps = [Step.model_validate(step) for step in steps]
    run = RecordedRun(id=id, format="runs", steps=steps, outcome=outcome)
    return Recording(run, Pricing(settings))


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def governor(*arguments, exits=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def figures(*arguments, exits=0):
    return json.loads(governor(*arguments, "--json", exits=exits).stdout)
