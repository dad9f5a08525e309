// The Vercel AI SDK's standard loop. argv may name: stream, search, careful.
import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const has = (word) => process.argv.includes(word);
const result = await (has("stream") ? streamText : generateText)({
  model: anthropic("claude-sonnet-4-6"),
  prompt: "How many lamps are left?",
  tools: {
    stock: tool({ inputSchema: z.object({ item: z.string() }), execute: async () => "4" }),
    today: tool({ inputSchema: z.object({}), execute: async () => "Monday" }),
    ...(has("search") && { web_search: anthropic.tools.webSearch_20250305() }),
  },
  stopWhen: stepCountIs(10),
});
const reason = await result.finishReason;
if (has("careful") && reason !== "stop") throw new Error(`The reply is unfinished: ${reason}`);
console.log(await result.text);
