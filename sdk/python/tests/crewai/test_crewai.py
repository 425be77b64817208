import asyncio

import pytest
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.tools import BaseTool, tool

import dizgin.crewai
from crewai import LLM, Agent, Crew, Task
from gate_scenarios import GateScenarios, UnstreamedGateScenarios
from harness import PATIENCE, call, in_background, say
from scenarios import EFFECTS, Scenarios, Shop, check_docs, check_example, check_healthy_team, guarded

dizgin.crewai.attach(**EFFECTS)


class TextOnly(OpenAICompletion):
    def supports_function_calling(self):
        return False


def in_text(request, reply):
    assert not request.tools
    if "Calls" not in reply:
        return reply | {"Text": f"Thought: I now know the final answer\nFinal Answer: {reply['Text']}"}
    (asked,) = reply["Calls"]
    return say(f"Thought: I need a tool.\nAction: {asked['name']}\nAction Input: {asked['args']}")


def worker(llm, tools, role="clerk", **options):
    tools = [each if isinstance(each, BaseTool) else tool(each) for each in tools]
    return Agent(role=role, goal="Help customers.", backstory="You work in a shop.", llm=llm, tools=tools, **options)


def crew(*workers, prompt="Help the customer."):
    return Crew(agents=list(workers), tasks=[Task(description=prompt, expected_output="A line.", agent=workers[0])])


class CrewScenarios(Scenarios, UnstreamedGateScenarios):
    attempts = 3

    @pytest.fixture
    def agent(self, shop, llm):
        return lambda prompt: crew(worker(llm, shop.all_tools()), prompt=prompt).kickoff().raw

    def test_delegation_and_a_second_task(self, llm, shop, model, admin, workflow):
        search, _, _, email = shop.tools()
        lead, finder = worker(llm, [], "Team Lead", allow_delegation=True), worker(llm, [search], "Finder")
        writer = worker(llm, [email], "Writer")
        team = crew(lead, finder, writer)
        team.tasks.append(Task(description="Write to Ada.", expected_output="A line.", agent=writer))
        model.calls(
            call("delegate_work_to_coworker", task="Look up fees.", context="Ada asked.", coworker="Finder"),
            *[call("search", query="fees"), say("There are no fees."), say("Tell Ada that it is free.")],
            *[call("email", to="ada"), say("Ada knows now.")],
        )
        run = guarded(workflow, lambda _: team.kickoff().raw)
        assert run.output == "Ada knows now."
        edges = [("Team Lead", "Finder"), ("Finder", "Team Lead"), ("Team Lead", "Writer")]
        check_healthy_team(admin, model, run, edges, tool_calls=2)

    def test_a_task_that_starts_over_repeats_no_write(self, agent, shop, model, workflow):
        writes = [call("email", to="ada"), call("email", to="bob")]
        model.calls(*writes, say("The provider failed.", Status=400), *writes, say("All done."))
        assert guarded(workflow, agent).output == "All done."
        assert len(model.requests) == 6
        assert shop.done == [("email", "ada"), ("email", "bob")]

    def test_a_tool_class_with_its_own_run_under_akickoff(self, llm, shop, model, admin, workflow):
        class Payout(BaseTool):
            name: str = "Pay Out"
            description: str = "Pays a customer."

            def _run(self, amount: int) -> str:
                shop.done.append(amount)
                return "Paid."

            def run(self, **args):
                return self._run(**args)

        async def ask():
            async with dizgin.run(workflow):
                return (await crew(worker(llm, [Payout()])).akickoff()).raw

        dizgin.crewai.attach(irreversible=[Payout()])
        model.turns(call("pay_out", amount=5), say("All done."))
        program = in_background(lambda: asyncio.run(ask()))
        item = admin.item(workflow, program)
        assert shop.done == []
        admin.decide(item, "approve")
        assert (program.result(PATIENCE), shop.done) == ("All done.", [5])


class TestToolCalling(CrewScenarios):
    @pytest.fixture
    def llm(self):
        return LLM(model="m", provider="openai")


class TestStreamed(GateScenarios):
    @pytest.fixture
    def agent(self, shop):
        llm = LLM(model="m", provider="openai", stream=True)
        return lambda prompt: crew(worker(llm, shop.all_tools()), prompt=prompt).kickoff().raw


class TestText(CrewScenarios):
    @pytest.fixture
    def llm(self, model):
        model.dialect = in_text
        return TextOnly(model="m")


@pytest.mark.parametrize("awaited", [False, True])
def test_a_litellm_stream_that_is_cut_raises(model, workflow, awaited):
    llm = LLM(model="openai/m", is_litellm=True, stream=True)
    model.turns(say("Pay 1000 dollars only if the manager agrees.", DropAfter=1))
    with dizgin.run(workflow), pytest.raises(Exception, match="Dizgin"):
        asyncio.run(llm.acall("What now?")) if awaited else llm.call("What now?")


def test_a_task_does_not_end_with_half_of_a_litellm_answer(model, admin, workflow):
    team = crew(worker(LLM(model="openai/m", is_litellm=True, stream=True), []))
    whole = "Pay 1000 dollars only if the manager agrees."
    model.calls(say(whole, DropAfter=1), say(whole))
    with pytest.raises(Exception, match="Dizgin: dropped"):
        guarded(workflow, lambda _: team.kickoff().raw)
    assert admin.runs(workflow)[0]["status"] == "failed"
    try:
        raise OSError("The program handles an error of its own.")
    except OSError:
        assert guarded(workflow, lambda _: team.kickoff().raw).output == whole


def test_the_example(model, admin, capsys):
    model.calls(
        call("find_order", order=7), say("Order 7 cost $40."), call("refund", order=7, amount=40), say("Refunded.")
    )
    check_example(admin, capsys, "crewai")


def test_the_docs(model, admin):
    search, refund, *_ = map(tool, Shop().tools())
    team = crew(worker(LLM(model="m", provider="openai"), [search, refund]))
    check_docs(admin, model, "CrewAI", "crewai", crew=team, search=search, refund=refund)
