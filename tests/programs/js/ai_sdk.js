// An agent built with Vercel's AI SDK. It talks to the test as python/harness.py describes.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { openai } from "@ai-sdk/openai";
import { stepCountIs, tool, ToolLoopAgent } from "ai";
import { z } from "zod";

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

const researcher = new ToolLoopAgent({ model, stopWhen, instructions: "You look things up.", tools: { read_file } });

const research = tool({
  description: "Hands a task to the researcher.",
  inputSchema: z.object({ task: z.string() }),
  execute: async ({ task }) => (await researcher.generate({ prompt: task })).text,
});

const agent = new ToolLoopAgent({ model, stopWhen, instructions: "You look after a shop.", tools: { read_file, check_job, research } });

const history = [];
for await (const content of createInterface({ input: process.stdin })) {
  history.push({ role: "user", content });
  // Each step is kept as it ends, so that a failed turn stays in the history.
  const onStepEnd = (step) => history.push(...step.response.messages);
  const shown = await agent.generate({ messages: [...history], onStepEnd }).then((result) => result.text, String);
  console.log(JSON.stringify(shown));
}
