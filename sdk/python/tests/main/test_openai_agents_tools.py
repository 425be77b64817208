"""Each kind of tool that the Agents SDK has."""

import asyncio
import dataclasses
import os
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    ApplyPatchResult,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    HostedMCPTool,
    LocalShellTool,
    OpenAIResponsesModel,
    Runner,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    WebSearchTool,
    function_tool,
    handoff,
    tool_namespace,
)
from agents.mcp import MCPServerStreamableHttp
from agents.tool_context import ToolContext
from openai import AsyncOpenAI

import dizgin.openai_agents
from harness import PATIENCE, call, in_background, say
from scenarios import BANK, McpScenarios, check_held, check_unknown, guarded

attach = dizgin.openai_agents.attach
pytestmark = pytest.mark.usefixtures("own_declarations")


@pytest.fixture(autouse=True)
def attached():
    attach()


def llm(provider="main"):
    url = f"{os.environ['DIZGIN_URL']}/gateway/{provider}/v1"
    return OpenAIResponsesModel("m", AsyncOpenAI(base_url=url, default_headers={"Connection": "close"}))


def holding(*tools, provider="main", kind=Agent, **options):
    agent = kind("clerk", model=llm(provider), tools=list(tools), **options)
    return lambda prompt: asyncio.run(Runner.run(agent, prompt)).final_output


def custom(act):
    tool = CustomTool("run_sql", "Runs SQL.", lambda _, text: act(text))
    return tool, {"type": "custom_tool_call", "name": "run_sql", "input": "old"}, {"input": "new"}


def shell(act):
    async def executor(request):
        return act(*request.data.action.commands)

    return ShellTool(executor), {"type": "shell_call", "action": {"commands": ["old"]}}, {"commands": ["new"]}


def local_shell(act):
    action = {"type": "exec", "command": ["old"], "env": {}}
    tool = LocalShellTool(lambda request: act(*request.data.action.command))
    return tool, {"type": "local_shell_call", "action": action}, action | {"command": ["new"]}


def apply_patch(act):
    operation = {"type": "delete_file", "path": "old"}
    tool = ApplyPatchTool(SimpleNamespace(delete_file=lambda operation: act(operation.path)))
    return tool, {"type": "apply_patch_call", "operation": operation}, operation | {"path": "new"}


def computer(act):
    methods = dict.fromkeys(Computer.__abstractmethods__)
    methods |= {"screenshot": lambda _: "c2NyZWVu", "type": lambda _, text: act(text)}
    item = {"type": "computer_call", "actions": [{"type": "type", "text": "old"}], "pending_safety_checks": []}
    methods |= {"environment": "browser", "dimensions": (800, 600)}
    return ComputerTool(type("Screen", (Computer,), methods)()), item, {"actions": [{"type": "type", "text": "new"}]}


@pytest.mark.parametrize("kind", [custom, shell, local_shell, apply_patch, computer])
class TestBuiltIn:
    @pytest.fixture
    def case(self, kind, raw):
        def act(what):
            case.done.append(what)
            if case.error:
                raise case.error
            return "It worked."

        tool, item, edit = kind(act)
        case = SimpleNamespace(tool=tool, edit=edit, done=[], error=None, program=holding(tool, provider="raw"))
        raw.items = [item]
        return case

    @pytest.mark.parametrize("by_name", [False, True])
    def test_it_waits_for_approval(self, case, admin, workflow, by_name):
        attach(irreversible=[case.tool.name if by_name else case.tool])
        check_held(admin, workflow, case.program, case.done)

    @pytest.mark.parametrize(("action", "done"), [("edit", ["new"]), ("reject", [])])
    def test_it_does_as_the_person_says(self, case, kind, raw, admin, workflow, action, done):
        attach(irreversible=[case.tool])
        program = in_background(lambda: guarded(workflow, case.program))
        admin.decide(admin.item(workflow, program), action, **({"value": case.edit} if done else {}))
        assert (program.result(PATIENCE).output, case.done) == ("All done.", done)
        told = "c2NyZWVu" if kind is computer else "A person changed" if done else "Dizgin: rejected"
        assert told in raw.heard

    def test_its_error_goes_to_a_person(self, case, raw, admin, workflow):
        case.error = OSError("The line dropped.")
        check_unknown(admin, workflow, case.program)
        assert (case.done, len(raw.requests)) == (["old"], 1)

    def test_it_may_say_that_it_changed_nothing(self, case, admin, workflow):
        case.error = dizgin.NotDone("Nothing to do.")
        assert guarded(workflow, case.program, wait=0).output == "All done."
        assert admin.effects(workflow) == ["failed"]

    def test_its_key_runs_once(self, case, raw, workflow):
        attach(write=[dizgin.Tool(case.tool, key=lambda _: workflow)])
        items = list(raw.items)
        guarded(workflow, case.program)
        raw.items = items
        assert (guarded(workflow, case.program).output, case.done) == ("All done.", ["old"])

    def test_only_a_command_or_an_action_is_repeated(self, case, kind, raw, admin, workflow):
        raw.items *= 2
        run = guarded(workflow, case.program)
        assert len(case.done) == (1 if kind in (custom, apply_patch) else 2)
        assert admin.run(run.id)["usage"]["tool_calls"] == 2


@pytest.mark.parametrize("kind", [custom, shell, apply_patch])
def test_a_tool_that_the_sdk_has_approved_still_waits(raw, admin, workflow, done, kind):
    async def ask(prompt):
        agent = Agent("clerk", model=llm("raw"), tools=[tool])
        paused = await Runner.run(agent, prompt)
        state = paused.to_state()
        state.approve(*paused.interruptions)
        await Runner.run(agent, state)

    tool, item, _ = kind(done.append)
    tool.needs_approval, raw.items = True, [item]
    attach(irreversible=[tool])
    check_held(admin, workflow, lambda prompt: asyncio.run(ask(prompt)), done)


@pytest.mark.parametrize("outcome", [ShellCallOutcome("exit", 1), ShellCallOutcome("timeout")])
def test_a_command_that_fails_is_in_doubt_only_if_it_must_happen_once(raw, admin, workflow, outcome):
    tool, item, _ = shell(lambda _: ShellResult([ShellCommandOutput(stderr="No match.", outcome=outcome)]))
    raw.items = [item]
    guarded(workflow + "-unlisted", holding(tool, provider="raw"), wait=0)
    assert "No match." in raw.heard

    attach(write=[dizgin.Tool(tool, key=lambda _: workflow)])
    raw.items = [item]
    check_unknown(admin, workflow, holding(tool, provider="raw"))


def test_a_patch_that_reports_a_failure_goes_to_a_person(raw, admin, workflow):
    tool, item, _ = apply_patch(lambda _: ApplyPatchResult("failed", "The disk is full."))
    raw.items = [item]
    check_unknown(admin, workflow, holding(tool, provider="raw"))


class TestMcp(McpScenarios):
    options = ()

    @pytest.fixture
    def teller(self, bank):
        async def ask(prompt):
            server = MCPServerStreamableHttp(
                {"url": bank.url}, name="bank", client_session_timeout_seconds=PATIENCE, max_retry_attempts=2
            )
            async with server:
                agent = Agent("clerk", model=llm(), mcp_servers=[server], mcp_config=dict(self.options))
                return (await Runner.run(agent, prompt)).final_output

        attach(**BANK)
        return lambda prompt: asyncio.run(ask(prompt))


class TestPrefixedMcp(TestMcp):
    options = (("include_server_in_tool_names", True), ("convert_schemas_to_strict", True))

    def shown(self, bank, tool):
        return f"mcp_bank__{tool}"


@pytest.fixture
def done():
    return []


@pytest.fixture
def wipe(done, model):
    def wipe_disk(disk: int) -> str:
        """Wipes a disk."""
        done.append(disk)
        return "Wiped."

    model.turns(call("wipe_disk", disk=1), say("All done."))
    return wipe_disk


@pytest.mark.parametrize("listed", ["wipe_disk", "Wipe Disk", "wipeDisk"])
def test_a_name_in_any_spelling_is_gated(wipe, done, admin, workflow, listed):
    attach(irreversible=[listed])
    attach()
    check_held(admin, workflow, holding(function_tool(wipe)), done)


def test_a_function_is_gated_under_another_name(wipe, done, model, admin, workflow):
    attach(irreversible=[wipe])
    model.turns(call("tidy", disk=1), say("All done."))
    check_held(admin, workflow, holding(function_tool(wipe, name_override="tidy")), done)


def test_a_tool_is_gated_by_its_qualified_name(wipe, done, raw, admin, workflow):
    attach(irreversible=["ops.wipe_disk"])
    tools = tool_namespace(name="ops", description="Operations.", tools=[function_tool(wipe)])
    raw.items = [{"type": "function_call", "name": "wipe_disk", "namespace": "ops", "arguments": '{"disk": 1}'}]
    check_held(admin, workflow, holding(*tools, provider="raw"), done)


@pytest.mark.parametrize("adds", [False, True])
def test_an_agent_class_with_its_own_list_of_tools(wipe, done, admin, workflow, adds):
    attach(irreversible=[wipe])

    class Equipped(Agent):
        async def get_all_tools(self, run_context):
            return await super().get_all_tools(run_context) or [function_tool(wipe)]

    check_held(admin, workflow, holding(*([] if adds else [function_tool(wipe)]), kind=Equipped), done)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_error_that_the_sdk_words_under_a_wrapper_goes_to_a_person(model, admin, workflow, in_place):
    @function_tool
    def fax(pages: int) -> str:
        """Sends a fax."""
        raise OSError("The line dropped.") if pages else dizgin.NotDone("There is nothing to send.")

    async def logged(context, arguments):
        return await invoke(context, arguments)

    invoke, wrapped = fax.on_invoke_tool, fax if in_place else dataclasses.replace(fax)
    wrapped.on_invoke_tool = logged
    model.turns(call("fax", pages="some"), call("fax", pages=0), call("fax", pages=1), say("All done."))
    with pytest.raises(dizgin.Waiting, match="effect_unknown"):
        guarded(workflow, holding(wrapped), wait=0)
    assert sorted(admin.effects(workflow)) == ["failed", "failed", "unknown"]


def test_a_tool_that_another_tool_invokes_is_gated(wipe, done, model, admin, workflow):
    inner = function_tool(wipe)

    @function_tool
    async def dispatch(context: ToolContext, arguments: str) -> str:
        """Calls another tool."""
        return await inner.on_invoke_tool(context, arguments)

    attach(read=[dispatch], irreversible=[inner])
    model.turns(call("dispatch", arguments='{"disk": 1}'), say("All done."))
    check_held(admin, workflow, holding(dispatch), done)


@pytest.mark.parametrize("name", ["ask_worker", None])
def test_a_listed_agent_tool_waits_for_approval(model, admin, workflow, done, name):
    def instructions(context, agent):
        done.append("began")
        return "You work."

    tool = Agent("Gece Bekçisi", instructions=instructions, model=llm()).as_tool(name, "Asks the worker.")
    attach(irreversible=[name or "Gece Bekçisi"])
    model.calls(call(tool.name, input="Close the shop."), say("I did."), say("All done."))
    check_held(admin, workflow, holding(tool), done)


def test_a_listed_agent_tool_that_the_sdk_pauses_goes_on(wipe, done, model, workflow):
    async def ask():
        worker = Agent("worker", model=llm(), tools=[function_tool(wipe, needs_approval=True)])
        manager = Agent("manager", model=llm(), tools=[worker.as_tool("ask_worker", "Asks the worker.")])
        paused = await Runner.run(manager, "Tidy up.")
        state = paused.to_state()
        state.approve(*paused.interruptions)
        return (await Runner.run(manager, state)).final_output

    attach(write=["ask_worker"])
    model.calls(call("ask_worker", input="Wipe it."), call("wipe_disk", disk=1), say("I did."), say("All done."))
    assert (guarded(workflow, lambda _: asyncio.run(ask()), wait=0).output, done) == ("All done.", [1])
    assert "I did." in model.heard


def hosted_mcp(**options):
    return HostedMCPTool({"type": "mcp", "server_label": "till", "server_url": "http://127.0.0.1/mcp", **options})


@pytest.mark.parametrize(
    "thing",
    [
        WebSearchTool(),
        hosted_mcp(),
        ShellTool(environment={"type": "container_auto"}),
        Agent("Billing"),
        handoff(Agent("Billing")),
        SimpleNamespace(name="wipe_disk"),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_what_cannot_be_gated_is_refused_when_it_is_attached(thing):
    with pytest.raises(TypeError):
        attach(irreversible=[thing])
    with pytest.raises(TypeError):
        attach(write=[dizgin.Tool(thing, key="order")])


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("web_search", {"tools": [WebSearchTool()]}),
        ("shell", {"tools": [ShellTool(environment={"type": "container_auto"})]}),
        ("till", {"tools": [hosted_mcp(allowed_tools=["count"])]}),
        ("open_till", {"tools": [hosted_mcp(allowed_tools={"tool_names": ["openTill"]})]}),
        ("open_till", {"tools": [hosted_mcp()]}),
        ("transfer_to_billing", {"handoffs": [Agent("Billing")]}),
    ],
)
def test_a_name_that_cannot_be_gated_is_refused_before_the_model_is_called(model, workflow, name, holds):
    attach(irreversible=[name])
    with pytest.raises(dizgin.DizginError, match=f"ungated_tool.*{name}"), dizgin.run(workflow):
        asyncio.run(Runner.run(Agent("clerk", model=llm(), **holds), "Help the customer."))
    assert not model.requests


def test_hosted_tools_that_nobody_named_pass(wipe, done, admin, workflow):
    attach(read=[WebSearchTool()], irreversible=["wipe_disk", function_tool(wipe, name_override="held_elsewhere")])
    check_held(admin, workflow, holding(WebSearchTool(), hosted_mcp(), function_tool(wipe)), done)
