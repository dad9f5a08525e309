// Holds one conversation in the way that argv names, and prints how it ended as JSON.
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

if (!process.env.ANTHROPIC_BASE_URL) throw new Error("This must never reach the real API.");
const client = new Anthropic();

const stock = {
  name: "stock",
  description: "Counts an item.",
  allowed_callers: ["direct", "code_execution_20260120"],
};
const schema = { type: "object", properties: { item: { type: "string" } } };

function opening(clientTool) {
  return {
    model: "claude-test",
    max_tokens: 1024,
    messages: [{ role: "user", content: "How many lamps are left?" }],
    tools: [
      { type: "web_search_20250305", name: "web_search" },
      { type: "code_execution_20260120", name: "code_execution" },
      clientTool,
    ],
  };
}

async function loop(send, keep = (results) => results) {
  const request = opening({ ...stock, input_schema: schema });
  for (;;) {
    const reply = await send(request);
    if (reply.stop_reason !== "tool_use") return reply;
    const results = reply.content
      .filter((block) => block.type === "tool_use")
      .map((call) => ({ type: "tool_result", tool_use_id: call.id, content: "4" }));
    request.messages.push(
      { role: "assistant", content: reply.content },
      { role: "user", content: keep(results) },
    );
    if (reply.container) request.container = reply.container.id;
  }
}

function runTools(options) {
  const tool = betaTool({ ...stock, inputSchema: schema, run: () => "4" });
  return client.beta.messages.toolRunner({ ...opening(tool), ...options }).runUntilDone();
}

const create = (request) => client.messages.create(request);
const ways = {
  create: () => loop(create),
  stream: () => loop((request) => client.messages.stream(request).finalMessage()),
  runner: () => runTools({}),
  "runner-streamed": () => runTools({ stream: true }),
  "runner-without-threads": () => runTools({ thread: false }),
  "drop-a-result": () => loop(create, (results) => results.slice(1)),
};

try {
  const reply = await ways[process.argv[2]]();
  console.log(JSON.stringify({ text: reply.content.at(-1).text }));
} catch (error) {
  if (!(error instanceof Anthropic.APIError)) throw error;
  console.log(JSON.stringify({ error: error.constructor.name, message: error.message }));
}
