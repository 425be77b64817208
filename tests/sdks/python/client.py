"""Holds a two-turn conversation through each API of the official SDKs, and prints what they parsed or raised."""

import json
import sys
from functools import partial

import anthropic
import openai

openai_url, anthropic_url, key = sys.argv[1:]
gpt = openai.OpenAI(base_url=openai_url, api_key=key)
claude = anthropic.Anthropic(base_url=anthropic_url, api_key=key)

MODEL, NAME, RESULT = "m", "lookup", "Sunny."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
QUESTION = {"role": "user", "content": "What is the weather in İzmir?"}
# It follows an answer that has no call.
GO_ON = [{"role": "user", "content": "Go on."}]


def ask(api, final, stream, **request):
    if not stream:
        return api.create(model=MODEL, **request)
    with api.stream(model=MODEL, **request) as events:
        return getattr(events, final)()


def chat(stream):
    tools = [{"type": "function", "function": {"name": NAME, "parameters": SCHEMA, "strict": True}}]
    send = partial(ask, gpt.chat.completions, "get_final_completion", stream, tools=tools)
    first = send(messages=[QUESTION])
    message = first.choices[0].message
    assert message.role == "assistant", message.role
    results = [{"role": "tool", "tool_call_id": call.id, "content": RESULT} for call in message.tool_calls or []]
    return [first, send(messages=[QUESTION, message, *(results or GO_ON)])]


def responses(stream):
    tools = [{"type": "function", "name": NAME, "parameters": SCHEMA}]
    send = partial(ask, gpt.responses, "get_final_response", stream, tools=tools)
    first = send(input=[QUESTION])
    calls = [item for item in first.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": RESULT} for call in calls]
    return [first, send(input=[QUESTION, *first.output, *(results or GO_ON)])]


def messages(stream):
    tools = [{"name": NAME, "input_schema": SCHEMA}]
    send = partial(ask, claude.messages, "get_final_message", stream, tools=tools, max_tokens=2048)
    first = send(messages=[QUESTION])
    calls = [block for block in first.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT} for call in calls]
    following = [{"role": "user", "content": results}] if results else GO_ON
    return [first, send(messages=[QUESTION, {"role": "assistant", "content": first.content}, *following])]


cases = {
    "embeddings": lambda: gpt.embeddings.create(model=MODEL, input="weather"),
    "models": lambda: gpt.models.list().data,
    "count_tokens": lambda: claude.messages.count_tokens(model=MODEL, messages=[QUESTION]),
}
for converse in (chat, responses, messages):
    cases[converse.__name__] = partial(converse, False)
    cases[converse.__name__ + "_stream"] = partial(converse, True)

outcomes = {}
for label, run in cases.items():
    try:
        outcomes[label] = {"parsed": run()}
    except (openai.APIError, anthropic.APIError) as error:
        outcomes[label] = {"raised": str(error)}
json.dump(outcomes, sys.stdout, separators=(",", ":"), default=lambda model: model.to_dict(warnings=False))
