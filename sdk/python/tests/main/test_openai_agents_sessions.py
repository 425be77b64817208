"""The Agents SDK's sessions that live at the provider, with nothing of Dizgin's in the program."""

import asyncio

import openai
import pytest
from agents import Agent, OpenAIConversationsSession, OpenAIProvider, RunConfig, Runner, SQLiteSession
from agents.memory import OpenAIResponsesCompactionSession

from harness import MICROS_PER_CALL, say

QUESTIONS = ["Where is order 7?", "Who signed for it?", "Was there a fee?"]


def chat(workflow, session=lambda _: None, in_conversation=False):
    """Asks the questions in turn, and gives the id of the conversation if it made one."""

    async def talk():
        async with openai.AsyncOpenAI(default_headers={"X-Dizgin-Workflow": workflow}) as client:
            options = {
                "session": session(client),
                "run_config": RunConfig(model_provider=OpenAIProvider(openai_client=client)),
            }
            if in_conversation:
                options["conversation_id"] = (await client.conversations.create()).id
            for question in QUESTIONS:
                await Runner.run(Agent("clerk", model="m"), question, **options)
            return options.get("conversation_id")

    return asyncio.run(talk())


def check_one_run(admin, model, workflow):
    (run,) = admin.runs(workflow)
    assert admin.run(run["id"])["usage"]["cost_micros"] == len(model.requests) * MICROS_PER_CALL


@pytest.fixture(autouse=True)
def answers(model, workflow):
    model.script = lambda _: say(f"Answer {len(model.requests)}: depot {workflow} has a note on it.")


def test_a_conversations_session(model, admin, workflow):
    chat(workflow, lambda client: OpenAIConversationsSession(openai_client=client))
    assert all(question in model.heard for question in QUESTIONS)
    check_one_run(admin, model, workflow)


def test_a_conversation_that_the_provider_fills_in(model, admin, workflow):
    conversation = chat(workflow, in_conversation=True)
    check_one_run(admin, model, workflow)
    assert len(openai.OpenAI().conversations.items.list(conversation).data) == 2 * len(QUESTIONS)
    with pytest.raises(openai.PermissionDeniedError, match="foreign_reference"):
        openai.OpenAI(default_headers={"X-Dizgin-Tenant": "acme"}).conversations.items.list(conversation)


@pytest.mark.parametrize("mode", ["input", "previous_response_id"])
def test_a_compaction_session(model, admin, workflow, mode):
    def session(client):
        return OpenAIResponsesCompactionSession(
            workflow,
            SQLiteSession(workflow),
            client=client,
            model="gpt-m",
            compaction_mode=mode,
            should_trigger_compaction=lambda _: True,
        )

    chat(workflow, session)
    assert len(model.requests) == 2 * len(QUESTIONS)
    assert "[compaction " in model.requests[2].text
    check_one_run(admin, model, workflow)
