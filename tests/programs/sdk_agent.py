"""A user's program, for the sandbox: `sdk_agent.py POLICY_AS_JSON OPTIONS_AS_JSON PROMPT...`."""

import json
import shutil
import sys
from pathlib import Path

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from governor import load_policy
from governor_adapters.claude_agent import GovernorHooks


async def main(policy, options, *prompts):
    Path("policy.toml").touch()
    async with load_policy("policy.toml", log=False, **json.loads(policy)).start() as run:
        hooks = GovernorHooks()
        usual = {"cli_path": shutil.which("claude"), "allowed_tools": ["Bash", "Agent"]}
        options = hooks.add_to(ClaudeAgentOptions(**usual | json.loads(options)))
        async with ClaudeSDKClient(options) as client:
            for prompt in prompts:
                await client.query(prompt)
                messages = [each async for each in hooks.watch(client.receive_response())]
    ending = {"status": run.outcome.status, "spent": run.spent}
    print(json.dumps(ending | {"session": messages[-1].session_id}))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
