// Holds a two-turn conversation through each API of the official SDKs, and prints what they parsed or raised.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [openaiURL, anthropicURL, apiKey] = process.argv.slice(2);
const openai = new OpenAI({ baseURL: openaiURL, apiKey });
const anthropic = new Anthropic({ baseURL: anthropicURL, apiKey });

const model = "m";
const name = "lookup";
const parameters = { type: "object", properties: { city: { type: "string" } } };
const question = { role: "user", content: "What is the weather in İzmir?" };
const result = "Sunny.";
// It follows an answer that has no call.
const goOn = { role: "user", content: "Go on." };
const orGoOn = (results) => (results.length > 0 ? results : [goOn]);

async function chat(stream) {
  const messages = [question];
  const request = { model, messages, tools: [{ type: "function", function: { name, parameters } }] };
  const ask = () => (stream ? openai.chat.completions.stream(request).finalChatCompletion() : openai.chat.completions.create(request));
  const first = await ask();
  const { message } = first.choices[0];
  messages.push(message, ...orGoOn((message.tool_calls ?? []).map(({ id }) => ({ role: "tool", tool_call_id: id, content: result }))));
  return [first, await ask()];
}

async function responses(stream) {
  const input = [question];
  const request = { model, input, tools: [{ type: "function", name, parameters }] };
  const ask = () => (stream ? openai.responses.stream(request).finalResponse() : openai.responses.create(request));
  const first = await ask();
  const calls = first.output.filter(({ type }) => type === "function_call");
  input.push(...first.output, ...orGoOn(calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: result }))));
  return [first, await ask()];
}

async function messages(stream) {
  const history = [question];
  const request = {
    model, messages: history, max_tokens: 2048, thinking: { type: "enabled", budget_tokens: 1024 }, tools: [{ name, input_schema: parameters }],
  };
  const ask = () => (stream ? anthropic.messages.stream(request).finalMessage() : anthropic.messages.create(request));
  const first = await ask();
  const calls = first.content.filter(({ type }) => type === "tool_use");
  const results = calls.map(({ id }) => ({ role: "user", content: [{ type: "tool_result", tool_use_id: id, content: result }] }));
  history.push({ role: "assistant", content: first.content }, ...orGoOn(results));
  return [first, await ask()];
}

const cases = {
  embeddings: () => openai.embeddings.create({ model, input: "weather" }),
  models: async () => (await openai.models.list()).data,
  count_tokens: () => anthropic.messages.countTokens({ model, messages: [question] }),
};
for (const converse of [chat, responses, messages]) {
  cases[converse.name] = () => converse(false);
  cases[`${converse.name}_stream`] = () => converse(true);
}
const outcomes = {};
for (const [label, run] of Object.entries(cases)) {
  outcomes[label] = await run().then((parsed) => ({ parsed }), (error) => ({ raised: error.message }));
}
console.log(JSON.stringify(outcomes));
