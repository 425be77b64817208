from pydantic_ai import Agent, capture_run_messages
from pydantic_ai.models.openai import OpenAICompaction

from harness import COMPACTS, MODEL, RESEARCHER, SHOPKEEPER, check_job, read_file, serve

researcher = Agent(f"openai:{MODEL}", instructions=RESEARCHER, tools=[read_file])


async def research(task: str) -> str:
    """Hands a task to the researcher."""
    return (await researcher.run(task)).output


agent = Agent(
    f"openai:{MODEL}",
    instructions=SHOPKEEPER,
    tools=[read_file, check_job, research],
    capabilities=[OpenAICompaction(message_count_threshold=6)] if COMPACTS else [],
)
history = []


def answer(message: str) -> str:
    with capture_run_messages() as messages:
        try:
            return agent.run_sync(message, message_history=list(history)).output
        finally:
            history[:] = messages


serve(answer)
