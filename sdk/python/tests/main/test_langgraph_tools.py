"""Each way to call a LangChain tool, and each way for one to fail."""

import asyncio
from types import SimpleNamespace
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain.tools import ToolRuntime
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from langgraph_supervisor import create_handoff_tool, create_supervisor
from pydantic import AfterValidator

import dizgin.langgraph
from harness import PATIENCE, call, in_background, say
from scenarios import BANK, McpScenarios, check_approval, check_held, check_unknown, guarded

attach = dizgin.langgraph.attach
pytestmark = pytest.mark.usefixtures("own_declarations")


@pytest.fixture(autouse=True)
def attached():
    attach()


def llm():
    # The tests use many event loops, and a connection belongs to one.
    return ChatOpenAI(model="m", default_headers={"Connection": "close"})


def holding(*tools, awaited=False):
    graph = create_agent(llm(), tools)

    def ask(prompt):
        question = {"messages": [("user", prompt)]}
        return (asyncio.run(graph.ainvoke(question)) if awaited else graph.invoke(question))["messages"][-1].text

    return ask


class TestMcp(McpScenarios):
    @pytest.fixture
    def teller(self, bank):
        async def ask(prompt):
            async with MCPAdapter(bank.url) as adapter:
                graph = create_agent(llm(), await adapter.list_tools())
                return (await graph.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

        attach(**BANK)
        return lambda prompt: asyncio.run(ask(prompt))


@pytest.fixture
def done():
    return []


@pytest.fixture
def wiper(done, model):
    """A tool class that is newer than attach."""
    attach(irreversible=["wipe_disk"])

    class Wiper(BaseTool):
        name: str = "wipe_disk"
        description: str = "Wipes a disk."

        def _run(self, disk: int, config: RunnableConfig, run_manager=None) -> str:
            assert run_manager and config is not None
            done.append(disk)
            return "Wiped."

    model.turns(call("wipe_disk", disk=1), say("All done."))
    return Wiper


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "run", "arun"])
def test_a_class_that_replaces_a_method_is_gated(wiper, done, admin, workflow, method):
    def own(self, given, *_, **options):
        done.append(given)
        return ToolMessage("Wiped.", tool_call_id=options.get("tool_call_id") or given["id"])

    async def awaited(*args, **options):
        return own(*args, **options)

    replaced = type("Replaced", (wiper,), {method: awaited if method[0] == "a" else own, "__module__": __name__})
    check_held(admin, workflow, holding(replaced(), awaited=method[0] == "a"), done)


@pytest.mark.parametrize("awaited", [False, True])
def test_a_class_that_extends_a_method_is_approved_once(wiper, done, admin, workflow, awaited):
    class Shifted(wiper):
        def run(self, given, **options):
            return super().run({"disk": given["disk"] + 1}, **options)

        def arun(self, given, **options):
            return super().arun({"disk": given["disk"] + 1}, **options)

    check_held(admin, workflow, holding(Shifted(), awaited=awaited), done)
    assert done == [2]


@pytest.mark.parametrize(
    "use",
    [
        lambda wipe: wipe.invoke({"disk": 1}),
        lambda wipe: wipe.invoke(input={"disk": 1}),
        lambda wipe: wipe.run(tool_input={"disk": 1}, config={}),
        lambda wipe: wipe.batch([{"disk": 1}]),
        lambda wipe: list(wipe.stream({"disk": 1})),
        lambda wipe: wipe.with_retry().invoke({"disk": 1}),
        lambda wipe: asyncio.run(wipe.abatch([{"disk": 1}])),
        lambda wipe: wipe._run(1, config={}, run_manager=True),
    ],
)
def test_a_call_from_the_programs_own_code_is_gated_and_can_be_edited(wiper, done, admin, workflow, use):
    program = in_background(lambda: guarded(workflow, lambda _: use(wiper())))
    item = admin.item(workflow, program)
    assert done == []
    admin.decide(item, "edit", value={"disk": 2})
    program.result(PATIENCE)
    assert done == [2]


def test_a_tool_that_calls_itself_asks_again(admin, workflow, done):
    @tool
    def wipe_disk(disk: int) -> str:
        """Wipes a disk and those before it."""
        done.append(disk)
        return wipe_disk.invoke({"disk": disk - 1}) if disk else "Wiped."

    attach(irreversible=[wipe_disk])
    program = in_background(lambda: guarded(workflow, lambda _: wipe_disk.invoke({"disk": 1})))
    for wiped in ([], [1]):
        item = admin.item(workflow, program)
        assert done == wiped
        admin.decide(item, "approve")
    assert program.result(PATIENCE).output == "Wiped."


def test_a_function_is_gated_under_another_name(model, admin, workflow, done):
    def wipe_disk(disk: int) -> str:
        """Wipes a disk."""
        done.append(disk)
        return "Wiped."

    attach(irreversible=[wipe_disk])
    model.turns(call("tidy", disk=1), say("All done."))
    check_held(admin, workflow, holding(tool("tidy")(wipe_disk)), done)


def test_a_listed_handoff_waits_for_approval(model, admin, workflow):
    attach(irreversible=[create_handoff_tool(agent_name="billing")])
    graph = create_supervisor([create_agent(llm(), [], name="billing")], model=llm()).compile()
    model.calls(call("transfer_to_billing"), say("I looked."), say("All done."))
    check_approval(admin, workflow, lambda: guarded(workflow, lambda prompt: graph.invoke({"messages": [prompt]})))
    assert "I looked." in model.heard


def raises(_):
    raise ToolException("The receipt could not be printed.")


def says(call_id):
    return ToolMessage("The receipt could not be printed.", tool_call_id=call_id, status="error")


@pytest.mark.parametrize(
    ("fail", "handled"),
    [(raises, False), (raises, True), (says, False), (lambda id: Command(update={"messages": [says(id)]}), False)],
    ids=["ToolException", "handled ToolException", "error message", "error in a Command"],
)
def test_a_write_that_reports_an_error_goes_to_a_person(model, admin, workflow, fail, handled):
    @tool
    def charge(runtime: ToolRuntime) -> str:
        """Charges a card."""
        return fail(runtime.tool_call_id)

    charge.handle_tool_error = handled
    model.turns(call("charge"), say("All done."))
    check_unknown(admin, workflow, holding(charge))
    assert len(model.requests) == 1


def test_an_error_that_comes_back_as_plain_text_goes_to_a_person(admin, workflow):
    charge = tool("charge", description="Charges a card.")(lambda card: raises(card))
    charge.handle_tool_error = True
    check_unknown(admin, workflow, lambda _: charge.invoke({"card": 1}))


@pytest.mark.parametrize("handled", [False, True])
def test_arguments_are_refused_for_sure_only_before_the_body(model, admin, workflow, done, handled):
    def unpaid(order):
        assert order not in done
        return order

    @tool
    def charge(order: Annotated[int, AfterValidator(unpaid)]) -> str:
        """Charges an order."""
        done.append(order)
        raise OSError("The receipt could not be printed.")

    charge.handle_validation_error = handled
    model.turns(call("charge", order="some"), call("charge", order=1), say("All done."))
    with pytest.raises(dizgin.Waiting, match="effect_unknown"):
        guarded(workflow, holding(charge), wait=0)
    assert (done, sorted(admin.effects(workflow))) == ([1], ["failed", "unknown"])


@pytest.mark.parametrize("keyed", [False, True])
def test_an_interrupt_leaves_only_a_keyed_write_in_doubt(model, admin, workflow, order, done, keyed):
    @tool
    def charge(order: int) -> str:
        """Charges an order."""
        done.append(order)
        return interrupt("Print a receipt?")

    def invoke(given):
        with dizgin.run(workflow, name=workflow):
            return graph.invoke(given, {"configurable": {"thread_id": "1"}})

    attach(write=[dizgin.Tool(charge, key="order" if keyed else None)])
    graph = create_agent(llm(), [charge], checkpointer=InMemorySaver())
    model.turns(call("charge", order=order), say("All done."))
    assert invoke({"messages": ["Charge it."]})["__interrupt__"][0].value == "Print a receipt?"
    state = invoke(Command(resume="Yes."))
    if keyed:
        assert (state["__interrupt__"][0].value["dizgin"]["reason"], done) == ("effect_unknown", [order])
        admin.decide(admin.item(workflow), "retry")
        state = invoke(None)
    assert (state["messages"][-2].text, state["messages"][-1].text) == ("Yes.", "All done.")


def test_a_repeated_call_gives_the_program_its_own_result(workflow, caplog):
    status = tool("status", description="Says how it goes.")(lambda job: {"job": job, "state": "queued"})
    with dizgin.run(workflow):
        assert status.invoke({"job": 1}) == status.invoke({"job": 1})
    assert "list it under read" in caplog.text


@pytest.mark.parametrize("thing", [{"type": "web_search"}, SimpleNamespace(name="wipe_disk")])
def test_what_cannot_be_gated_is_refused_when_it_is_attached(thing):
    with pytest.raises(TypeError):
        attach(irreversible=[thing])


TILL = {"type": "url", "name": "till", "url": "http://127.0.0.1/mcp"}


@pytest.mark.parametrize(
    ("name", "hosted", "options"),
    [
        ("web_search", {"type": "web_search_preview"}, None),
        ("open_till", {"type": "mcp", "server_label": "till", "allowed_tools": ["open_till"]}, None),
        ("code_execution", {"type": "code_execution_20250825", "name": "code_execution"}, {}),
        ("open_till", {"type": "mcp_toolset", "mcp_server_name": "till"}, {"mcp_servers": [TILL]}),
    ],
)
def test_a_name_that_cannot_be_gated_is_refused_before_the_model_is_called(model, workflow, name, hosted, options):
    attach(write=[dizgin.Tool(name, key="order")])
    graph = create_agent(llm() if options is None else ChatAnthropic(model="m", **options), [hosted])
    with pytest.raises(dizgin.DizginError, match=f"ungated_tool.*{name}"), dizgin.run(workflow):
        graph.invoke({"messages": ["Help the customer."]})
    with pytest.raises(Exception, match="ungated_tool"):
        graph.invoke({"messages": ["Outside a run."]})
    assert not model.requests


def test_a_hosted_mcp_server_that_offers_only_other_tools_passes(model, workflow):
    attach(irreversible=["open_till"])
    only_count = {"default_config": {"enabled": False}, "configs": {"count": {"enabled": True}}}
    hosted = {"type": "mcp_toolset", "mcp_server_name": "till", **only_count}
    graph = create_agent(ChatAnthropic(model="m", mcp_servers=[TILL]), [hosted])
    with dizgin.run(workflow):
        assert graph.invoke({"messages": ["Count it."]})["messages"][-1].text == "Done."
