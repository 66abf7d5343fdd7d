// An agent on OpenAI's Node client, which knows nothing of the gateway.
import OpenAI from "openai";

const client = new OpenAI();
const input = [{ role: "user", content: "Fix it" }];
try {
  for (let calls = [null]; calls.length; ) {
    for await (const event of await client.responses.create({ model: "gpt-5", input, stream: true })) {
      if (event.type !== "response.completed") continue;
      input.push(...event.response.output);
      calls = event.response.output.filter((item) => item.type === "function_call");
    }
    for (const { call_id } of calls) {
      input.push({ type: "function_call_output", call_id, output: "Error: no such file" });
    }
  }
} catch (error) {
  console.log(error.message);
  process.exit(1);
}
