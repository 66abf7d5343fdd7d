"""The `governor` command: finds the subcommand, and turns expected errors into one line."""

import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from governor import ClassifierError, StoreError, TranscriptError
from governor._cli.output import ARGUMENTS, explain, printable, say
from governor._config.schema import PolicyError

# Listed here so that `--help` imports none of them.
_COMMANDS = {
    "demo": "Watch a scripted agent get stuck and be stopped.",
    "run": "Start a command again and again, until it is done or stopped.",
    "wrap": "Govern every model call of one command, such as claude or codex.",
    "serve": "Govern agents in any language, through their base URL.",
    "hook": "Guard Claude Code, as a command hook.",
    "replay": "Show where recorded runs would have been stopped.",
    "calibrate": "Choose the loop detector's patience from your own runs.",
    "simulate": "Estimate how a loop will end, and what it will cost.",
    "check": "Ask the classifier about one transcript.",
    "usage": "Total the spending in a log.",
    "prices": "Show what models cost, or refresh the price table.",
    "status": "List the runs and budgets in a store.",
    "approve": "Let a paused run go on.",
    "limit": "Change a shared budget's limit, without a deploy.",
    "kill": "Stop a run, from any process that shares its store.",
}
_UNUSABLE, _MISUSED, _CANCELLED = 1, 2, 130


class _Commands(click.Group):
    """Imports a command only when it is used, because the hook starts on every tool call."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"governor._cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = tuple(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {explain(message)}")
            try:
                result = super().invoke(ctx)
                sys.stdout.flush()  # so that a closed pipe is met while click can still hush it
            except BrokenPipeError:
                raise
            except KeyboardInterrupt:
                ctx.exit(_CANCELLED)
            except click.UsageError as error:
                raise click.UsageError(explain(error), error.ctx) from None
            except click.ClickException as error:
                _fail(ctx, error, error.exit_code)
            except PolicyError as error:
                _fail(ctx, error, _MISUSED)
            except (TranscriptError, StoreError, ClassifierError, OSError, ImportError) as error:
                _fail(ctx, error, _UNUSABLE)
        return result


def _fail(ctx: click.Context, error: Exception, exit_code: int) -> NoReturn:
    click.echo(f"Error: {printable(explain(error))}", err=True)
    ctx.exit(exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="loop-governor", prog_name="governor")
def main() -> None:
    """Stop conditions, budgets and loop detection for AI agents that run unattended.

    \b
    Example:
      governor run --max-iterations 20 --until "pytest -q" -- ./agent.sh
    """
