"""The official SDKs through the gateway, with nothing changed but the base URL and the key."""

import os
import re
import subprocess

import anthropic
import openai
import pytest

from harness import call, say, together

USER = [{"role": "user", "content": "Kaç para? 💸"}]
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
CHAT = {
    "model": "m",
    "messages": USER,
    "tools": [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}],
}
RESPONSES = {"model": "m", "input": USER, "tools": [{"type": "function", "name": "search", "parameters": SCHEMA}]}
MESSAGES = {"model": "m", "messages": USER, "tools": [{"name": "search", "input_schema": SCHEMA}], "max_tokens": 2048}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


def streamed(manager, final):
    with manager as stream:
        return [*(event.type for event in stream), getattr(stream, final)()]


CALLS = {
    "chat": lambda o, _: [o.chat.completions.create(**CHAT)],
    "chat stream": lambda o, _: list(o.chat.completions.create(**CHAT, stream=True)),
    "chat stream with usage": lambda o, _: list(
        o.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True})
    ),
    "responses": lambda o, _: [o.responses.create(**RESPONSES)],
    "responses stream": lambda o, _: list(o.responses.create(**RESPONSES, stream=True)),
    "responses stream helper": lambda o, _: streamed(o.responses.stream(**RESPONSES), "get_final_response"),
    "messages": lambda _, a: [a.messages.create(**MESSAGES, **THINKING)],
    "messages stream": lambda _, a: list(a.messages.create(**MESSAGES, **THINKING, stream=True)),
    "messages stream helper": lambda _, a: streamed(a.messages.stream(**MESSAGES, **THINKING), "get_final_message"),
    "embeddings": lambda o, _: [o.embeddings.create(model="m", input=["bir", "iki"])],
    "models": lambda o, _: list(o.models.list()),
    "count tokens": lambda _, a: [a.messages.count_tokens(model="m", messages=USER)],
}
STREAMS = {
    "chat": lambda o, _: o.chat.completions.create(**CHAT, stream=True),
    "responses": lambda o, _: o.responses.create(**RESPONSES, stream=True),
    "messages": lambda _, a: a.messages.create(**MESSAGES, stream=True),
}


def clients(**options):
    return openai.OpenAI(**options), anthropic.Anthropic(**options)


@pytest.fixture(scope="module")
def direct():
    url = os.environ["TEST_PROVIDER_URL"]
    return openai.OpenAI(base_url=url + "/v1"), anthropic.Anthropic(base_url=url)


@pytest.fixture(scope="module")
def gateway():
    return clients()


def parsed(results):
    """The results as text, without the ids, times and signatures that the provider makes anew for each answer."""
    text = "\n".join(each if isinstance(each, str) else each.model_dump_json(warnings=False) for each in results)
    text = re.sub(r"(signed|sealed)-\w+", r"\1", text)
    return re.sub(r'"(id|item_id|call_id|created|created_at|completed_at)":("[^"]*"|[\d.]+)', r'"\1"', text)


@pytest.mark.parametrize("name", CALLS)
def test_the_same_results_as_directly(name, model, direct, gateway):
    calls = together(call("search", query="ücret"), call("search", query="iade"))
    model.turns(calls | {"Text": "Göreyim… 💸", "Thinking": "Two searches will do."})
    through = parsed(CALLS[name](*gateway))
    assert through == parsed(CALLS[name](*direct))
    if name.startswith(("chat", "responses", "messages")):
        assert len(model.requests) == 2
        assert "search" in through
    if name.startswith("messages"):
        assert "signature" in through
        assert "Two searches" in through


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_is_cut_raises(name, model, admin, workflow):
    model.turns(say("A long answer. " * 1000, ChunkDelay=20_000_000))
    stream = STREAMS[name](*clients(default_headers={"X-Dizgin-Workflow": workflow}))
    next(stream)
    admin.switch("stop", workflow=workflow)
    with pytest.raises((openai.APIError, anthropic.APIError), match="Dizgin: kill_switch"):
        list(stream)
    assert len(model.requests) == 1


@pytest.mark.parametrize("name", ["chat", "responses", "messages"])
def test_a_spent_budget_is_one_request_and_one_error(name, model):
    sent = []
    with openai.DefaultHttpxClient(event_hooks={"request": [sent.append]}) as http:
        broke = clients(default_headers={"X-Dizgin-Tenant": "broke"}, http_client=http)
        with pytest.raises((openai.PermissionDeniedError, anthropic.PermissionDeniedError), match="tenant_budget"):
            CALLS[name](*broke)
    assert (len(sent), model.requests) == (1, [])


def test_the_connect_page_gives_the_variables_that_these_tests_use(admin):
    lines = admin.pasted("variables")["Shell"].replace("YOUR_KEY", os.environ["DIZGIN_KEY"])
    exported = subprocess.run(["sh", "-c", lines + "env"], env={}, capture_output=True, text=True, check=True).stdout
    names = ["DIZGIN_URL", "DIZGIN_KEY", "OPENAI_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"]
    assert {f"{name}={os.environ[name]}" for name in names} <= set(exported.splitlines())


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_the_connect_pages_lines(sdk, model, admin, capsys):
    exec(admin.pasted(f"recipe-{sdk}")["Python"], {})
    assert capsys.readouterr().out == "Done.\n"
