"""Each way to call a CrewAI tool, and each way for one to fail."""

import asyncio
from types import SimpleNamespace

import pytest
from crewai.mcp import MCPServerSSE
from crewai.mcp.tool_resolver import MCPToolResolver
from crewai.tools import BaseTool, tool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.tool_failure import ToolFailure, ToolFailureReason
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import create_model
from test_crewai import TextOnly, crew, in_text, worker

import dizgin.crewai
from crewai import LLM
from harness import call, say
from scenarios import BANK, McpScenarios, check_approval, check_held, check_unknown, guarded

attach = dizgin.crewai.attach
pytestmark = pytest.mark.usefixtures("own_declarations")


@pytest.fixture(params=["tool calling", "text"])
def holding(request, model):
    llm = LLM(model="m", provider="openai")
    if request.param == "text":
        llm, model.dialect = TextOnly(model="m"), in_text
    return lambda *tools, **options: lambda _: crew(worker(llm, tools, **options)).kickoff().raw


@pytest.fixture
def done():
    return []


class TestMcp(McpScenarios):
    def shown(self, bank, tool):
        return sanitize_tool_name(f"{MCPToolResolver._extract_server_name(bank.sse_url)}_{tool}")

    @pytest.fixture
    def teller(self, bank, holding):
        attach(**BANK)
        return holding(mcps=[MCPServerSSE(url=bank.sse_url)])


def by_url(url):
    """The tools that CrewAI makes of a plain https URL in `mcps`."""
    schemas = {"pay": create_model("Pay", order=(int, ...), cents=(int, 100)), "balance": create_model("Balance")}
    return [MCPToolWrapper({"url": url}, name, {"args_schema": schema}, "bank") for name, schema in schemas.items()]


class TestMcpByUrl(McpScenarios):
    def shown(self, bank, tool):
        return f"bank_{tool}"

    @pytest.fixture
    def teller(self, bank, holding):
        attach(**BANK)
        return holding(*by_url(bank.url))


def test_an_mcp_call_that_got_no_answer_has_not_succeeded(bank, admin, workflow, order, monkeypatch):
    monkeypatch.setattr("crewai.tools.mcp_tool_wrapper.MCP_MAX_RETRIES", 1)
    attach(**BANK)
    check_unknown(admin, workflow, lambda _: by_url(bank.url + "/moved")[0].run(order=order))


@pytest.mark.parametrize("reason", [ToolFailureReason.TOOL_REPORTED, ToolFailureReason.INVALID_INPUT])
def test_a_write_that_returns_a_failure_goes_to_a_person(holding, model, admin, workflow, done, reason):
    def charge(order: int) -> str:
        """Charges an order."""
        done.append(order)
        return ToolFailure(message="The receipt could not be printed.", reason=reason)

    model.turns(call("charge", order=1), say("All done."))
    check_unknown(admin, workflow, holding(charge))
    assert (done, len(model.requests)) == ([1], 1)


@pytest.fixture
def wipe(done):
    def wipe_disk(disk: int) -> str:
        """Wipes a disk."""
        done.append(disk)
        return "Wiped."

    return wipe_disk


def test_a_spent_usage_limit_needs_no_person(wipe, done, admin, workflow):
    once = tool(max_usage_count=1)(wipe)
    with dizgin.run(workflow, wait=0):
        assert (once.run(disk=1), type(once.run(disk=2))) == ("Wiped.", ToolFailure)
    assert (done, sorted(admin.effects(workflow))) == ([1], ["failed", "succeeded"])


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda wipe: wipe.run(1),
        lambda wipe: wipe._run(disk=1),
        lambda wipe: wipe.to_structured_tool().invoke('{"disk": 1}'),
        lambda wipe: asyncio.run(wipe.to_structured_tool().ainvoke({"disk": "1"})),
        lambda wipe: wipe.to_structured_tool().func(disk=1),
    ],
)
def test_every_call_path_is_gated_once(wipe, done, admin, workflow, use, awaited):
    async def coroutine(disk: int) -> str:
        """Wipes a disk."""
        return wipe(disk)

    attach(irreversible=["Diski Sil"])
    made = tool("Diski Sil")(coroutine if awaited else wipe)
    check_held(admin, workflow, lambda _: use(made), done)


@pytest.mark.parametrize("method", ["run", "arun"])
def test_a_class_that_is_newer_than_attach_is_gated(done, admin, workflow, method):
    attach(irreversible=["wipe_disk"])

    class Wiper(BaseTool):
        name: str = "WipeDisk"
        description: str = "Wipes a disk."

        def _run(self, disk: int) -> str:
            raise NotImplementedError

        def run(self, disk):
            done.append(disk)

        async def arun(self, disk):
            done.append(disk)

    uses = {"run": lambda _: Wiper().run(disk=1), "arun": lambda _: asyncio.run(Wiper().arun(disk=1))}
    check_held(admin, workflow, uses[method], done)


def test_a_function_is_gated_under_another_name(holding, wipe, done, model, admin, workflow):
    attach(irreversible=[wipe])
    model.turns(call("tidy", disk=1), say("All done."))
    check_held(admin, workflow, holding(tool("tidy")(wipe)), done)


def test_a_listed_delegation_waits_for_approval(model, admin, workflow):
    llm = LLM(model="m", provider="openai")
    team = crew(worker(llm, [], "Lead", allow_delegation=True), worker(llm, [], "Closer"))
    attach(irreversible=["Delegate work to coworker"])
    delegate = call("delegate_work_to_coworker", task="Close the shop.", context="It is late.", coworker="Closer")
    model.calls(delegate, say("I closed it."), say("All done."))
    check_approval(admin, workflow, lambda: guarded(workflow, lambda _: team.kickoff().raw))
    assert "I closed it." in model.heard


def test_a_listed_delegation_that_fails_goes_to_a_person(model, admin, workflow):
    llm = LLM(model="m", provider="openai")
    team = crew(worker(llm, [], "Lead", allow_delegation=True), worker(llm, [], "Closer", max_retry_limit=0))
    attach(write=["delegate_work_to_coworker"])
    delegate = call("delegate_work_to_coworker", task="Close the shop.", context="It is late.", coworker="Closer")
    model.calls(delegate, say("The provider failed.", Status=400), say("All done."))
    check_unknown(admin, workflow, lambda _: team.kickoff())


def test_what_cannot_be_gated_is_refused_when_it_is_attached():
    with pytest.raises(TypeError, match="wipe_disk"):
        attach(irreversible=[SimpleNamespace(name="wipe_disk")])


def test_a_name_that_cannot_be_gated_is_refused_before_the_model_is_called(model, workflow):
    attach(irreversible=["code_interpreter"])
    llm = LLM(model="m", provider="openai", api="responses", builtin_tools=["code_interpreter"])
    with pytest.raises(dizgin.DizginError, match=r"ungated_tool.*code_interpreter"), dizgin.run(workflow):
        crew(worker(llm, [])).kickoff()
    assert not model.requests
