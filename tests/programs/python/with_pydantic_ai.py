from pydantic_ai import Agent, capture_run_messages
from pydantic_ai.models.openai import OpenAICompaction

from harness import (
    CHAINS,
    COMPACTS,
    CONVERSATION,
    MODEL,
    RESEARCHER,
    SHOPKEEPER,
    STREAMS,
    check_job,
    read_file,
    refund,
    serve,
)

researcher = Agent(f"openai:{MODEL}", instructions=RESEARCHER, tools=[read_file])


async def research(task: str) -> str:
    """Hands a task to the researcher."""
    return (await researcher.run(task)).output


async def watch(_, events) -> None:
    """With a handler of its events, an agent streams."""
    async for _ in events:
        pass


agent = Agent(
    f"openai:{MODEL}",
    instructions=SHOPKEEPER,
    tools=[read_file, check_job, refund, research],
    model_settings={"openai_previous_response_id": "auto" if CHAINS else None, "openai_conversation_id": CONVERSATION},
    capabilities=[OpenAICompaction(message_count_threshold=6)] if COMPACTS else [],
)
history = []


def answer(message: str) -> str:
    with capture_run_messages() as messages:
        try:
            handler = watch if STREAMS else None
            return agent.run_sync(message, message_history=list(history), event_stream_handler=handler).output
        finally:
            history[:] = messages


serve(answer)
