// An agent built with Vercel's AI SDK. It talks to the test as python/harness.py describes.
import { appendFile, readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { openai } from "@ai-sdk/openai";
import { stepCountIs, tool, ToolLoopAgent } from "ai";
import { z } from "zod";

const [streams, chains, converses] = ["--stream", "--previous-response", "--conversation"].map((flag) => process.argv.includes(flag));

const model = openai("gpt-4.1");
const stopWhen = stepCountIs(50);

const read_file = tool({
  description: "Reads a file.",
  inputSchema: z.object({ path: z.string() }),
  execute: ({ path }) => readFile(path, "utf8"),
});

const check_job = tool({
  description: "Waits, and then gives the job's status.",
  inputSchema: z.object({ wait_seconds: z.number() }),
  execute: ({ wait_seconds }) => sleep(wait_seconds * 1000).then(() => readFile("status.txt", "utf8")),
});

const refund = tool({
  description: "Pays an order back.",
  inputSchema: z.object({ order: z.number(), amount: z.number() }),
  execute: ({ order, amount }) => appendFile("refunds.txt", `${order} ${amount}\n`).then(() => `Order ${order} is paid back.`),
});

const researcher = new ToolLoopAgent({ model, stopWhen, instructions: "You look things up.", tools: { read_file } });

const research = tool({
  description: "Hands a task to the researcher.",
  inputSchema: z.object({ task: z.string() }),
  execute: async ({ task }) => (await researcher.generate({ prompt: task })).text,
});

// With one of these two options, the provider keeps the history, and a request has only what is new.
const kept = {};
if (converses) {
  const headers = { Authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "Content-Type": "application/json" };
  const made = await fetch(`${process.env.OPENAI_BASE_URL}/conversations`, { method: "POST", headers, body: "{}" });
  kept.conversation = (await made.json()).id;
}

function sendOnlyNews({ messages }) {
  const answered = messages.findLastIndex(({ role }) => role === "assistant");
  return { messages: messages.slice(answered + 1), providerOptions: { openai: { ...kept } } };
}

const agent = new ToolLoopAgent({
  model,
  stopWhen,
  instructions: "You look after a shop.",
  tools: { read_file, check_job, refund, research },
  prepareStep: chains || converses ? sendOnlyNews : undefined,
});

const history = [];

// Each step is kept as it ends, so that a failed turn stays in the history.
function onStepEnd(step) {
  history.push(...step.response.messages);
  if (chains) kept.previousResponseId = step.providerMetadata.openai.responseId;
}

async function answer(options) {
  if (!streams) return (await agent.generate(options)).text;
  const result = await agent.stream(options);
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
  }
  return result.text;
}

for await (const content of createInterface({ input: process.stdin })) {
  history.push({ role: "user", content });
  const shown = await answer({ messages: [...history], onStepEnd }).catch((error) => `Error: ${error.message ?? JSON.stringify(error)}`);
  console.log(JSON.stringify(shown));
}
