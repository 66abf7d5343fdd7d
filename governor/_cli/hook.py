"""`governor hook`: a Claude Code command hook."""

import json
import os
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from governor._cli.hooking import events, guard
from governor._cli.options import policy_options
from governor._cli.output import explain, print_json, printable, say
from governor._config.schema import Settings, listeners_from

_PRINT = "--print-settings"


class _Hook(click.Command):
    """Exits 0 whatever goes wrong: to Claude Code, 2 blocks the call and 1 is easily missed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["flags"] = [word for word in args if word != _PRINT]
        ctx.meta["is_setup"] = _PRINT in args or (sys.stdin is not None and sys.stdin.isatty())
        if not ctx.meta["is_setup"]:
            with suppress(KeyError, OSError):  # hooks start wherever the agent last went with cd
                os.chdir(os.environ["CLAUDE_PROJECT_DIR"])
        with _failing_open(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failing_open(ctx):
            return super().invoke(ctx)


@contextmanager
def _failing_open(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if ctx.meta["is_setup"] or isinstance(error, click.exceptions.Exit):
            raise
        message = f"this session is not being guarded: {printable(explain(error))}"
        say(message)
        print(json.dumps(events.tell_user(message)))
        ctx.exit(0)


@click.command(cls=_Hook)
@click.option(_PRINT, is_flag=True, expose_value=False, help="Print the settings to paste.")
@policy_options(guard.KEYS)
@click.pass_context
def command(ctx: click.Context, settings: Settings) -> None:
    """Guard Claude Code: nudge it when it repeats a call, then deny the call, then stop it.

    It reads one hook event on standard input and answers in JSON. A step is one tool call, and each
    of your prompts starts afresh. State is kept in GOVERNOR_STORE, else in ~/.local/state/governor.

    Codex takes the same settings, but a hook can only deny its calls. To end Codex's turn, or for
    an exit code or a budget in dollars, use `governor wrap`.

    \b
    Example, which prints the "hooks" for .claude/settings.json:
      governor hook --print-settings --max-iterations 300
    """
    if ctx.meta["is_setup"]:
        _print_settings(ctx.meta["flags"], settings)
        return
    event = events.read_event(sys.stdin.buffer)
    with warnings.catch_warnings(action="ignore"):  # a prompt may well end without a step
        if event is None or event.name != events.END:
            print(json.dumps({} if event is None else guard.answer(event, settings)))
        elif reason := guard.end_session(event, settings):
            # `claude -p` prints nothing of a stop, but it does show a hook that fails at its end.
            print(printable(events.last_words(reason)), file=sys.stderr)
            ctx.exit(2)


def _print_settings(flags: list[str], settings: Settings) -> None:
    guard.governor_for(settings)  # a wrong setting should fail now, not in a session
    listeners_from(settings)
    if warning := guard.unenforced(settings):
        say(f"warning: {warning}")
    say("add this to .claude/settings.json, or to ~/.claude/settings.json for every project")
    # The whole path, since Claude Code may start without this virtual environment.
    line = shlex.join([os.path.abspath(sys.argv[0]), "hook", *flags])
    print_json(events.settings_for(line, may_pause="pause" in settings))
