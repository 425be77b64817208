import asyncio
import sys

import pytest
from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool, set_default_openai_client
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI, OpenAI

import dizgin.openai_agents
from gate_scenarios import GateScenarios, UnstreamedGateScenarios
from harness import PATIENCE, call, in_background, say
from scenarios import EFFECTS, Scenarios, Shop, check_approval, check_docs, check_example, check_healthy_team, guarded

dizgin.openai_agents.attach(**EFFECTS)
# The tests use many event loops, and a connection belongs to one.
set_default_openai_client(AsyncOpenAI(default_headers={"Connection": "close"}), use_for_tracing=False)


def clerk(functions, name="clerk", **options):
    return Agent(name, instructions=f"You are {name}.", model="m", tools=list(map(function_tool, functions)), **options)


def asked(agent, streamed=False):
    async def ask(prompt):
        if not streamed:
            return (await Runner.run(agent, prompt)).final_output
        chat = RunConfig(model_provider=OpenAIProvider(use_responses=False))
        result = Runner.run_streamed(agent, prompt, run_config=chat)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return lambda prompt: asyncio.run(ask(prompt))


class TestResponses(Scenarios, UnstreamedGateScenarios):
    @pytest.fixture
    def agent(self, shop):
        return asked(clerk(shop.all_tools()))


class TestStreamedChat(Scenarios, GateScenarios):
    @pytest.fixture
    def agent(self, shop):
        return asked(clerk(shop.all_tools()), streamed=True)


def test_a_call_outside_the_frameworks_is_held_by_the_gateway(model, workflow, order):
    async def program():
        await Runner.run(clerk(Shop().all_tools()), "Hello.")
        OpenAI().responses.create(model="m", input="Call void.")

    model.calls(say("Hello."), call("void", order=order, amount=100))
    with pytest.raises(dizgin.Waiting, match="approval"), dizgin.run(workflow, wait=0):
        asyncio.run(program())


@pytest.mark.parametrize("streamed", [False, True])
def test_handoffs(model, admin, workflow, streamed):
    search, _, _, email = Shop().tools()
    finder = clerk([search], "Help Desk", handoffs=[clerk([email], "Writer")])
    model.calls(
        *[call("transfer_to_help_desk"), call("search", query="fees")],
        *[call("transfer_to_writer"), call("email", to="ada"), say("Ada knows now.")],
    )
    run = guarded(workflow, asked(clerk([], "Triage", handoffs=[finder]), streamed))
    check_healthy_team(admin, model, run, [("Triage", "Help Desk"), ("Help Desk", "Writer")], tool_calls=2)


def test_an_agent_as_a_tool(model, admin, workflow):
    manager = clerk([], "manager")
    manager.tools.append(clerk(Shop().tools(), "worker").as_tool("ask_worker", "Asks the worker."))
    model.calls(call("ask_worker", input="Write to Ada."), call("email", to="ada"), say("I did."), say("Ada knows."))
    run = guarded(workflow, asked(manager))
    assert admin.edges(run.id) == [("manager", "worker"), ("worker", "manager")]


def test_a_write_that_times_out_goes_to_a_person(model, admin, workflow):
    @function_tool(timeout=0.05)
    async def fax() -> str:
        """Sends a fax."""
        await asyncio.Event().wait()

    model.turns(call("fax"), say("All done."))
    program = in_background(lambda: guarded(workflow, asked(Agent("clerk", model="m", tools=[fax]))))
    item = admin.item(workflow, program)
    assert (item["kind"], len(model.requests)) == ("effect", 1)
    admin.decide(item, "approve")
    assert program.result(PATIENCE).output == "All done."


def test_an_mcp_tool_waits_for_approval(model, admin, workflow):
    server = """
from mcp.server import MCPServer
server = MCPServer("files")
server.tool(name="shred", description="Destroys a file.")(lambda path: f"Shredded {path}.")
server.run()
"""

    async def ask():
        params = {"command": sys.executable, "args": ["-c", server]}
        async with MCPServerStdio(params, client_session_timeout_seconds=PATIENCE) as files, dizgin.run(workflow):
            await Runner.run(Agent("clerk", model="m", mcp_servers=[files]), "Tidy up.")

    dizgin.openai_agents.attach(irreversible=["shred"])
    model.turns(call("shred", path="old.txt"), say("All done."))
    check_approval(admin, workflow, lambda: asyncio.run(ask()))
    assert "Shredded old.txt." in model.heard


def test_the_example(model, admin, capsys):
    model.calls(
        call("transfer_to_billing"), call("find_order", order=7), call("refund", order=7, amount=40), say("Refunded.")
    )
    check_example(admin, capsys, "openai_agents")


def test_the_docs(model, admin):
    search, refund, *_ = Shop().tools()
    check_docs(
        admin, model, "OpenAI Agents SDK", "openai_agents", agent=clerk([search, refund]), search=search, refund=refund
    )
