"""Your own loop on the OpenAI SDK: govern the client, and decorate the loop."""

import json

from openai import OpenAI
from scripted import offline, read_file, report

from governor import Budget, Governor, Stopped
from governor_adapters import tools
from governor_adapters.openai import govern

client = govern(OpenAI(**offline()))
TOOLS = {"read_file": tools.govern(read_file)}  # optional: lets the run refuse a repeated call


@Governor(Budget(2.00))
def agent(task: str) -> str:
    messages = [{"role": "user", "content": task}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


try:
    print(agent("Summarise my notes."))
except Stopped as stopped:
    report(stopped.outcome)
