"""How to make a command send its model calls to a gateway, and where they would have gone."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from governor._config.schema import PolicyError
from governor._gateway.upstreams import base_url
from governor._wire.fields import get, string

_OPENAI = "https://api.openai.com/v1"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_VARIABLES = {
    "openai": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), _OPENAI),
    "anthropic": (("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
    "gemini": (("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
}


class Pointing:
    """A base URL keeps its path, since clients differ in how much of one they add."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._command, self._environment = list(command), environment
        self.upstreams: dict[str, str] = {}
        self.for_chatgpt: dict[str, str] = {}
        """Where an upstream's requests go instead, if they come with a ChatGPT sign-in."""
        self._paths: dict[str, str] = {}
        for name, (variables, url) in _VARIABLES.items():
            given = next(filter(environment.get, variables), None)
            self._add(name, environment[given] if given else url, given)
        self._codex_key, self._claude_needs_flag = None, False
        if Path(command[0]).name == "claude" and (url := _claude_base_url(command, environment)):
            self._claude_needs_flag = True
            self._add("anthropic", url, "ANTHROPIC_BASE_URL in Claude Code's settings")
        if Path(command[0]).name == "codex":
            self._codex_key, url = _codex_base_url(command, environment)
            self._add("codex", url or _OPENAI, f"Codex's {self._codex_key}")
            self.for_chatgpt = {} if url else {"codex": _CHATGPT}

    def _add(self, name: str, text: str, source: str | None) -> None:
        try:
            url = base_url(text)
        except ValueError as expected:
            raise PolicyError(f"{source} must be {expected}") from None
        self.upstreams[name], self._paths[name] = str(url.origin()), url.raw_path.rstrip("/")

    def variables(self, gateway: str) -> dict[str, str]:
        found = {
            variable: f"{gateway}/{name}{self._paths[name]}"
            for name, (variables, _) in _VARIABLES.items()
            for variable in variables
        }
        spared = self._environment.get("no_proxy") or self._environment.get("NO_PROXY")
        if spared != "*" and any(name.lower().endswith("_proxy") for name in self._environment):
            found["no_proxy"] = found["NO_PROXY"] = ",".join(filter(None, [spared, "127.0.0.1"]))
        return found

    def command(self, gateway: str) -> list[str]:
        if self._claude_needs_flag:
            moved = {"ANTHROPIC_BASE_URL": f"{gateway}/anthropic{self._paths['anthropic']}"}
            return [self._command[0], "--settings", json.dumps({"env": moved}), *self._command[1:]]
        if self._codex_key is None:
            return self._command
        # After the command's own, since those of a subcommand replace all that came before it.
        end = max((end for end, _ in _overrides(self._command)), default=1)
        ours = f'{self._codex_key}="{gateway}/codex{self._paths["codex"]}"'
        return [*self._command[:end], "-c", ours, *self._command[end:]]


def _claude_base_url(command: Sequence[str], environment: Mapping[str, str]) -> str:
    """One in the user's settings, which win over variables. A project's may not be trusted."""
    if _values(command, "--settings", "--setting-sources"):
        return ""
    home = Path(environment.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
    with suppress(OSError, ValueError, RecursionError):
        settings = json.loads((home / "settings.json").read_bytes())
        return string(settings, "env", "ANTHROPIC_BASE_URL")
    return ""


def _codex_base_url(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str]:
    """The setting that holds it, and its value, if it has one."""
    home = Path(environment.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
    layers = [_toml_in(home / "config.toml")]
    if profile := next((value for _, value in _values(command, "-p", "--profile")), None):
        layers += [get(layers[0], "profiles", profile), _toml_in(home / f"{profile}.config.toml")]
    layers += [setting for _, setting in _overrides(command)]

    def setting(*path: str) -> str:
        return next(filter(None, (string(layer, *path) for layer in reversed(layers))), "")

    provider = setting("model_provider")
    if provider and (url := setting("model_providers", provider, "base_url")):
        return f"model_providers.{provider}.base_url", url
    return "openai_base_url", setting("openai_base_url") or environment.get("OPENAI_BASE_URL", "")


def _overrides(command: Sequence[str]) -> list[tuple[int, dict[str, Any]]]:
    """Each `-c key=value`, after the index of the word that follows it."""
    found = []
    for end, text in _values(command, "-c", "--config"):
        key, _, value = text.partition("=")
        found.append((end, _toml(text) or _toml(f"{key}='''{value}'''")))  # quotes are optional
    return found


def _values(command: Sequence[str], *flags: str) -> list[tuple[int, str]]:
    found = []
    for index, (word, following) in enumerate(pairwise([*command, ""])):
        flag, _, joined = word.partition("=")
        if word == "--":
            break
        if flag in flags:
            found.append((index + 1, joined) if joined else (index + 2, following))
    return found


def _toml_in(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # Codex itself says what is wrong with it
        return _toml(path.read_text(encoding="utf-8-sig"))
    return {}


def _toml(text: str) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}
