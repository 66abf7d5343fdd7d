"""One small run in each format: `make` fails, then the model gives its answer."""

import json

TASK = "Build it."
ARGUMENTS = {"command": "make"}
RESULT = "Exit code: 2\nno rule"
ANSWER = "There is no rule."


def stamp(second):
    return f"2026-01-31T09:30:{second:02}Z"


def event(name, run_id="a", **fields):
    return {"event": name, "run_id": run_id, "timestamp": stamp(0), "level": "info", **fields}


def iteration(run_id="a", **fields):
    usual = {"cost": 0.05, "tools": ["shell"], "fingerprint": "f1", "failure": None}
    return event("iteration", run_id, **usual | fields)


def claude(role, content, second=0, message_id=None, usage=None, **fields):
    message = {"role": role, "content": content, "id": message_id, "usage": usage, "model": "m"}
    line = {"type": role, "message": message, "session_id": "s", "timestamp": stamp(second)}
    return line | fields


def claude_result(**fields):
    return {"type": "result", "subtype": "success", "session_id": "s", "result": ANSWER} | fields


def codex_item(**item):
    return {"type": "item.completed", "item": item}


def gemini(id, kind, content, **fields):
    message = {"id": id, "type": kind, "content": content, "timestamp": stamp(int(id))}
    return message | {"model": "m"} | fields


def rollout(kind, second, **payload):
    return {"type": kind, "timestamp": stamp(second), "payload": payload}


def rollout_tokens(second, total):
    usage = {"input_tokens": total, "cached_input_tokens": total // 2, "output_tokens": total // 10}
    return rollout("event_msg", second, type="token_count", info={"total_token_usage": usage})


TOOL_USE = {"type": "tool_use", "id": "c", "name": "bash", "input": ARGUMENTS}
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "c", "content": RESULT, "is_error": True}
FUNCTION = {"name": "bash", "arguments": json.dumps(ARGUMENTS)}
USER = {"role": "user", "content": TASK}
REPLY = {"role": "assistant", "content": ANSWER}
ITEMS = [
    USER,
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "c", **FUNCTION},
    {"type": "function_call_output", "call_id": "c", "output": RESULT},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    USER,
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c", "content": RESULT},
    REPLY,
]
CACHED = {"input_tokens": 9, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 5}
GEMINI_TOKENS = {"input": 100, "output": 10, "cached": 40, "thoughts": 5, "tool": 0, "total": 115}
GEMINI_CALL = {"id": "c", "name": "bash", "args": ARGUMENTS, "status": "success"} | {
    "result": [
        {"functionResponse": {"id": "other", "response": {"output": "another call's"}}},
        {"functionResponse": {"id": "c", "response": {"output": RESULT}}},
    ]
}

CONVERSATIONS = {
    "openai-chat": [{"messages": CHAT}],
    "openai-responses": [{"input": ITEMS}],
    "anthropic-messages": [
        {
            "messages": [
                USER,
                {"role": "assistant", "content": [TOOL_USE]},
                {"role": "user", "content": [TOOL_RESULT]},
                REPLY,
            ]
        }
    ],
    "gemini-contents": [
        {
            "contents": [
                {"role": "user", "parts": [{"text": TASK}]},
                {"role": "model", "parts": [{"functionCall": {"name": "bash", "args": ARGUMENTS}}]},
                {"parts": [{"functionResponse": {"id": "own", "response": {"output": RESULT}}}]},
                {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWER}]},
            ]
        }
    ],
    "mini-swe-agent": [
        {
            "trajectory_format": "mini-swe-agent-1",
            "messages": [
                USER,
                {
                    "role": "assistant",
                    "content": "```bash\nmake\n```",
                    "extra": {"response": {"usage": {"prompt_tokens": 7, "cost": 0.25}}},
                },
                {"role": "user", "content": RESULT},
                REPLY,
                {"role": "user", "content": "Please give exactly one action."},
            ],
        }
    ],
    "atif": [
        {
            "schema_version": "ATIF-v1.6",
            "agent": {"model_name": "m"},
            "steps": [
                {"source": "user", "message": TASK, "timestamp": stamp(0)},
                {
                    "source": "agent",
                    "timestamp": stamp(4),
                    "tool_calls": [
                        {"tool_call_id": "c", "function_name": "bash", "arguments": ARGUMENTS}
                    ],
                    "observation": {"results": [{"source_call_id": "c", "content": RESULT}]},
                    "metrics": {"prompt_tokens": 7, "cached_tokens": 3, "cost_usd": 0.25},
                },
                {"source": "agent", "message": ANSWER},
            ],
        }
    ],
    "claude-code": [
        {"type": "system", "subtype": "init", "session_id": "s"},
        claude("user", TASK),
        claude("assistant", [{"type": "thinking", "thinking": "Hm."}], 1, "1", CACHED),
        claude("assistant", [TOOL_USE], 2, "1", CACHED | {"output_tokens": 5}),
        claude("assistant", "A sub-agent speaks.", 3, "9", parent_tool_use_id="c"),
        claude("user", [TOOL_RESULT], 4),
        claude("assistant", [{"type": "text", "text": ANSWER}], 9, "2", {"input_tokens": 299}),
        claude("user", "<command-name>/exit</command-name>", 20),
        claude_result(total_cost_usd=0.4, usage={"input_tokens": 393, "output_tokens": 70}),
    ],
    "codex-rollout": [
        rollout("session_meta", 0, id="thread"),
        rollout("turn_context", 0, model="m"),
        rollout("response_item", 0, role="user", content="<environment_context>"),
        *(rollout("response_item", second, **item) for second, item in enumerate(ITEMS[:4])),
        rollout_tokens(3, 100),
        rollout_tokens(3, 100),
        rollout("event_msg", 8, type="agent_message", message=ANSWER),
        rollout("response_item", 8, **ITEMS[4]),
        rollout_tokens(8, 300),
    ],
    "gemini-cli": [
        {"sessionId": "s", "projectHash": "p"},
        gemini("0", "user", [{"text": "<session_context>"}]),
        gemini("1", "user", [{"text": TASK}]),
        gemini("2", "gemini", "", tokens=GEMINI_TOKENS),
        {"$set": {"lastUpdated": stamp(1)}},
        gemini("2", "gemini", "", tokens=GEMINI_TOKENS, toolCalls=[GEMINI_CALL]),
        gemini("3", "user", GEMINI_CALL["result"]),
        gemini("4", "info", "An update is available."),
        gemini("5", "gemini", ANSWER),
    ],
    "gemini-stream": [
        {"type": "init", "session_id": "s", "model": "m"},
        {"type": "message", **USER},
        {"type": "tool_use", "tool_name": "bash", "tool_id": "c", "parameters": ARGUMENTS},
        {"type": "tool_result", "tool_id": "c", "status": "success", "output": RESULT},
        {"type": "message", "role": "assistant", "content": ANSWER[:7], "delta": True},
        {"type": "message", "role": "assistant", "content": ANSWER[7:], "delta": True},
        {"type": "result", "stats": {"models": {"m": {"input_tokens": 9, "total_tokens": 12}}}},
    ],
    "runs": [
        {
            "id": "r",
            "task": TASK,
            "outcome": "Failed",
            "ended": "gave up",
            "steps": [
                {
                    "calls": [
                        {"name": "bash", "arguments": ARGUMENTS, "result": RESULT, "error": True}
                    ]
                },
                {"text": ANSWER},
            ],
        }
    ],
}
CODEX_EXEC = [
    {"type": "thread.started", "thread_id": "thread"},
    {"type": "item.started", "item": {"id": "c", "type": "command_execution", "command": "make"}},
    codex_item(
        id="c", type="command_execution", command="make", aggregated_output="no rule", exit_code=2
    ),
    codex_item(id="d", type="error", message="only a warning"),
    codex_item(id="e", type="agent_message", text=ANSWER),
    {"type": "turn.completed", "usage": {"input_tokens": 100, "cached_input_tokens": 60}},
]
OWN_LOG = [
    event("run_started", log_version=1, resumed=False),
    iteration(elapsed=1.5, tokens=30, score=2),
    iteration(elapsed=3, done=True),
    event("run_ended", status="complete"),
]
JSON_ROWS = [
    {"session_id": "a", "time": stamp(0), "cost": 0.05, "score": 1, "kept": True, "error": None},
    {"session_id": "a", "time": stamp(9), "cost": 1.5, "score": 2, "kept": False, "error": "no"},
]
BRACKET = (
    f'[user]\n{TASK}\n\n[assistant]\n[tool_call bash] {{"command":"make"}}\n\n'
    f"[tool_result]\n{RESULT}\n\n[assistant]\n{ANSWER}\n"
)
CSV = (
    "session_id,time,cost,score,kept,error\n"
    "a,2026-01-31 09:30:00,0.05,1.5,true,\n"
    'a,2026-01-31 09:30:09,1.25,2.5,false,"failed, badly"\n'
)
RECORDS = CONVERSATIONS | {"codex-exec": CODEX_EXEC, "governor": OWN_LOG, "json-rows": JSON_ROWS}
TEXTS = {
    name: "".join(json.dumps(record) + "\n" for record in records)
    for name, records in RECORDS.items()
} | {"bracket": BRACKET, "csv": CSV}
