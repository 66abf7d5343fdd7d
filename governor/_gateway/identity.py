"""Whose request this is: its run, its sub-agent and its labels, as clients name them."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from aiohttp import web

from governor._conversation.history import History
from governor._gateway.problems import Problem
from governor._wire.api import Body
from governor._wire.fields import each, get, string

_LONGEST_ID = 400
_MOST_LABELS = 32
_CLAUDE_CODE = "x-claude-code-session-id"
_SESSION_HEADERS = (
    "x-governor-run",
    _CLAUDE_CODE,
    "session-id",  # Codex
    "session_id",
    "x-parent-session-id",  # opencode, in a sub-agent
    "x-opencode-session-id",
    "x-session-id",
    "agent-session-id",  # Goose
    "x-task-id",  # Cline
)
_KEY_HEADERS = ("x-api-key", "authorization", "x-goog-api-key", "api-key")
_CODEX_SIDE = re.compile(r'"request_kind": ?"compaction"|"thread_source": ?"thread_title"')
_CLAUDE_CODE_SIDE = re.compile(r"CRITICAL: Respond with TEXT ONLY|\[SUGGESTION MODE")


class Identity(NamedTuple):
    run_id: str | None
    """None if only the conversation can tell."""
    sub_agent: str | None
    labels: Mapping[str, str]


def identify(headers: Mapping[str, str], in_path: str | None) -> Identity:
    run_id = in_path or next(filter(None, map(headers.get, _SESSION_HEADERS)), None)
    labels = labels_in(headers.get("x-governor-labels", ""))
    return Identity(checked_id(run_id), checked_id(_sub_agent(headers)), labels)


def _sub_agent(headers: Mapping[str, str]) -> str | None:
    if "x-openai-subagent" in headers or "x-codex-parent-thread-id" in headers:
        return headers.get("thread-id")
    if "x-parent-session-id" in headers:
        return headers.get("x-opencode-session-id") or headers.get("x-session-id")
    return headers.get("x-claude-code-agent-id")


def key_in(request: web.Request) -> str:
    found = (request.headers.get(name) for name in _KEY_HEADERS)
    return next(filter(None, found), None) or request.query.get("key", "")


def checked_id(name: str | None) -> str | None:
    if name and (len(name) > _LONGEST_ID or not name.isprintable()):
        raise Problem(400, f"an id must be printable UTF-8 of at most {_LONGEST_ID} characters")
    return name or None


def labels_in(header: str) -> dict[str, str]:
    """A comma in a value is written %2C."""
    labels: dict[str, str] = {}
    for pair in filter(str.strip, header.split(",")):
        name, _, value = (unquote(part.strip()) for part in pair.partition("="))
        if not (name and value and (name + value).isprintable()) or len(pair) > _LONGEST_ID:
            raise Problem(400, "x-governor-labels must look like customer=acme,plan=pro")
        if labels.setdefault(name, value) != value:
            raise Problem(400, f"x-governor-labels gives {name} twice")
    if len(labels) > _MOST_LABELS:
        raise Problem(400, f"x-governor-labels may have at most {_MOST_LABELS} labels")
    return labels


def is_side_request(headers: Mapping[str, str], body: Body, history: History) -> bool:
    """Whether an agent program asks this for itself, as it does for a title or a summary."""
    if _CLAUDE_CODE in headers:
        has_no_tools = not any(get(tool, "input_schema") for tool in each(body, "tools"))
        if has_no_tools and (get(body, "output_config", "format") or "system" in body):
            return not history.latest.calls
        texts = [text for prompt in history.latest.prompts for text in prompt.texts]
        return bool(texts and _CLAUDE_CODE_SIDE.search(texts[-1]))
    is_trigger = history.messages and string(history.messages[-1], "type") == "compaction_trigger"
    return bool(is_trigger or _CODEX_SIDE.search(headers.get("x-codex-turn-metadata", "")))
