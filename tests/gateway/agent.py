"""An agent that takes its base URL from the environment. With `stubborn` it ignores refusals."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

messages = [{"role": "user", "content": "Fix it"}]
while True:
    body = json.dumps({"model": "scripted", "messages": messages}).encode()
    try:
        with urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as response:
            messages.append(reply := json.load(response)["choices"][0]["message"])
    except HTTPError as error:
        if "stubborn" in sys.argv:
            continue
        sys.exit(json.load(error)["error"]["message"])
    if "tool_calls" not in reply:
        break
    for call in reply["tool_calls"]:
        result = f"what {call['function']['arguments']} holds"
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
