import asyncio
import contextlib
from typing import Annotated

import anthropic
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command
from langgraph_supervisor import create_supervisor

import dizgin.langgraph
from gate_scenarios import GateScenarios, UnstreamedGateScenarios
from harness import call, documented, say, together
from scenarios import EFFECTS, Scenarios, Shop, check_approval, check_docs, check_example, check_healthy_team, guarded

dizgin.langgraph.attach(**EFFECTS)

ASK = {"messages": [("user", "Help the customer.")]}
THREAD = {"configurable": {"thread_id": "1"}}


def clerk(tools, llm=None, **options):
    return create_agent(llm or ChatOpenAI(model="m"), tools, name="clerk", **options)


def asked(graph):
    return lambda prompt: graph.invoke({"messages": [("user", prompt)]})["messages"][-1].text


class TestBlocking(Scenarios, UnstreamedGateScenarios):
    @pytest.fixture
    def agent(self, shop):
        return asked(clerk(shop.all_tools()))


class TestAsyncStreamedAnthropic(Scenarios, GateScenarios):
    @pytest.fixture
    def agent(self, shop):
        def awaited(function):
            async def coroutine(**args):
                return function(**args)

            return tool(function).model_copy(update={"func": None, "coroutine": coroutine})

        async def ask(prompt):
            # LangChain's own client would be shared with the next event loop.
            async with anthropic.DefaultAsyncHttpxClient() as http:
                llm = ChatAnthropic(model="m", streaming=True, http_async_client=http)
                graph = clerk([awaited(function) for function in shop.all_tools()], llm)
                return (await graph.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

        return lambda prompt: asyncio.run(ask(prompt))


def test_a_supervisor_and_its_workers(model, admin, workflow):
    search, _, _, email = Shop().tools()
    workers = [create_agent(ChatOpenAI(model="m"), [t], name=n) for n, t in [("finder", search), ("writer", email)]]
    graph = create_supervisor(workers, model=ChatOpenAI(model="m")).compile()
    model.calls(
        *[call("transfer_to_finder"), call("search", query="fees"), say("There are no fees.")],
        *[call("transfer_to_writer"), call("email", to="ada"), say("I wrote to Ada.")],
        say("Ada knows now."),
    )
    run = guarded(workflow, asked(graph))
    assert run.output == "Ada knows now."
    edges = [("supervisor", "finder"), ("finder", "supervisor"), ("supervisor", "writer"), ("writer", "supervisor")]
    check_healthy_team(admin, model, run, edges, tool_calls=2)


def test_plain_nodes_are_agents(model, admin, workflow):
    llm = ChatOpenAI(model="m", use_responses_api=True)

    def yazar(state):
        return {"messages": [llm.invoke(state["messages"])]}

    def eleştirmen(state):
        return {"messages": ["".join(chunk.text for chunk in llm.stream(state["messages"]))]}

    graph = StateGraph(MessagesState).add_sequence([yazar, eleştirmen]).add_edge(START, "yazar").compile()
    model.calls(say("A draft."), say("It will do."))
    check_healthy_team(admin, model, guarded(workflow, asked(graph)), [("yazar", "eleştirmen")], tool_calls=0)


def test_an_approval_interrupts_and_a_finished_sibling_is_not_repeated(model, admin, workflow):
    class State(MessagesState):
        ticket: str

    shop = Shop()

    @tool
    def open_ticket(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Opens a ticket."""
        shop.done.append(("ticket", len(state["messages"])))
        return Command(update={"ticket": "T-1", "messages": [ToolMessage("Opened.", tool_call_id=call_id)]})

    tools = [*shop.tools(), open_ticket]
    llm = ChatOpenAI(model="m").bind_tools(tools)
    builder = StateGraph(State).add_node("clerk", lambda state: {"messages": [llm.invoke(state["messages"])]})
    builder.add_node(ToolNode(tools)).add_edge(START, "clerk").add_edge("tools", "clerk")
    graph = builder.add_conditional_edges("clerk", tools_condition).compile(InMemorySaver())
    model.turns(
        together(call("email", to="ada"), call("open_ticket"), call("refund", order=7, amount=100)), say("All done.")
    )

    def invoke(given):
        with dizgin.run(workflow, name=workflow):
            return graph.invoke(given, THREAD)

    (interrupt,) = invoke(ASK)["__interrupt__"]
    assert (interrupt.value["dizgin"]["reason"], interrupt.value["dizgin"]["run"]) == ("approval", workflow)
    assert "__interrupt__" in invoke(Command(resume="approved")), "a resume value is no approval"
    assert admin.runs(workflow)[0]["status"] == "waiting"

    admin.decide(admin.item(workflow), "approve")
    state = invoke(None)
    assert (state["ticket"], state["messages"][-1].text) == ("T-1", "All done.")
    assert sorted(shop.done) == [("email", "ada"), ("refund", 7, 100), ("ticket", 2)]
    assert [run["status"] for run in admin.runs(workflow)] == ["succeeded"]


def test_a_tool_that_the_config_gates_interrupts(model, admin, workflow, order):
    shop = Shop()
    graph = clerk(shop.all_tools(), checkpointer=InMemorySaver())
    model.turns(call("void", order=order, amount=100), say("All done."))
    with dizgin.run(workflow, name=workflow):
        assert "__interrupt__" in graph.invoke(ASK, THREAD)
    assert graph.get_state(THREAD).next == ("tools",)
    admin.decide(admin.item(workflow), "approve")
    with dizgin.run(workflow, name=workflow):
        assert graph.invoke(None, THREAD)["messages"][-1].text == "All done."
    assert shop.done == [("void", order, 100)]


def test_a_call_that_no_tool_will_run_is_held_by_the_gateway(model, workflow):
    def wire_funds(amount: int) -> str:
        """Sends money. The program would call this bare function."""

    model.turns(call("wire_funds", amount=5))
    with pytest.raises(dizgin.Waiting, match="approval"), dizgin.run(workflow, wait=0):
        ChatOpenAI(model="m").bind_tools([wire_funds]).invoke("Pay Ada.")


def test_a_paused_model_call_interrupts(model, admin, workflow):
    graph = clerk([], checkpointer=InMemorySaver())
    admin.switch("pause", workflow=workflow)
    with dizgin.run(workflow) as run:
        assert graph.invoke(ASK, THREAD)["__interrupt__"][0].value["dizgin"]["reason"] == "kill_switch"
        assert not model.requests
        admin.clean_up()
        assert graph.invoke(None, THREAD)["messages"][-1].text == "Done."
    assert admin.run(run.id)["status"] == "succeeded"


@pytest.mark.parametrize("action", ["pause", "stop"])
def test_a_stream_that_a_switch_cuts(model, admin, workflow, action):
    graph = clerk([], checkpointer=InMemorySaver())
    model.calls(say("A long answer. " * 1000, ChunkDelay=20_000_000), say("All done."))
    stops = pytest.raises(dizgin.Stopped, match="kill_switch") if action == "stop" else contextlib.nullcontext()
    with stops, dizgin.run(workflow):
        chunks = graph.stream(ASK, THREAD, stream_mode="messages")
        next(chunks)
        admin.switch(action, workflow=workflow)
        list(chunks)
        assert graph.get_state(THREAD).interrupts
        admin.clean_up()
        assert graph.invoke(None, THREAD)["messages"][-1].text == "All done."


def test_a_tool_under_two_wrappers_is_approved_once(model, admin, workflow):
    closed = []

    @tool
    @dizgin.tool("irreversible")
    def close_till(till: int, force: bool = False) -> str:
        """Closes a till."""
        closed.append(till)
        return "Closed."

    model.turns(call("close_till", till=3), say("All done."))
    check_approval(admin, workflow, lambda: guarded(workflow, asked(clerk([close_till]))))
    assert closed == [3]


def test_an_interrupt_that_could_not_be_resumed_raises(model, admin, workflow):
    model.turns(call("refund", order=7, amount=100))
    with pytest.raises(dizgin.Waiting, match=r"approval.*name="), dizgin.run(workflow):
        clerk(Shop().tools(), checkpointer=InMemorySaver()).invoke(ASK, THREAD)
    assert admin.items(workflow) == []


@pytest.mark.parametrize("name", ["search", "help_pages"], ids=["a read", "undeclared"])
def test_a_reworded_loop_is_stopped(model, workflow, name):
    queries = [
        *["refund policy for broken items", "policy on refunds for broken items", "broken items refund rules"],
        *["refund policy broken item", "refunds for broken items policy", "rules for broken items refund policy"],
    ]
    model.calls(*(call(name, query=query) for query in queries), say("I found nothing."))
    with pytest.raises(dizgin.Stopped, match=r"repeated_action|no_progress"):
        guarded(workflow, asked(clerk([tool(name)(Shop().tools()[0])])))
    assert len(model.requests) <= 5


def test_a_refusal_that_middleware_swallows_still_raises(model, workflow):
    model.turns(call("search", query="fees"))
    swallow = ModelRetryMiddleware(retry_on=(Exception,), initial_delay=0)
    with pytest.raises(dizgin.Stopped, match="repeated_action"):
        guarded(workflow, asked(clerk(Shop().tools(), middleware=[swallow])))
    assert len(model.requests) <= 5


def test_the_example(model, admin, capsys):
    model.calls(
        *[call("transfer_to_billing"), call("find_order", order=7), call("refund", order=7, amount=40)],
        *[say("I refunded $40."), say("Your $40 is on its way.")],
    )
    check_example(admin, capsys, "langgraph")


def test_the_docs(model, admin):
    search, refund, *_ = Shop().tools()
    check_docs(admin, model, "LangGraph", "langgraph", graph=clerk([search, refund]), search=search, refund=refund)

    names = {"graph": clerk([refund], checkpointer=InMemorySaver()), "dizgin": dizgin, "question": ASK}
    check_approval(admin, "support", lambda: exec(documented("LangGraph")[1], names))
    assert names["result"]["messages"][-1].text == "All done."
