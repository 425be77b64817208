import time

from crewai.tools import tool

from crewai import LLM, Agent, Crew, Task
from harness import MAX_STEPS, MODEL, RESEARCHER, SHOPKEEPER, STREAMS, check_job, read_file, refund, serve


@tool("check_job")
def check(wait_seconds: int) -> str:
    """Waits, and then gives the job's status."""
    # CrewAI itself ends a task at the fifth identical result, so a tool that is polled must add the time.
    return f"{check_job(wait_seconds)}Checked at {time.strftime('%H:%M:%S')}."


llm = LLM(f"openai/{MODEL}", stream=STREAMS)
read = tool(read_file)
researcher = Agent(role="Researcher", goal="Find facts.", backstory=RESEARCHER, llm=llm, tools=[read])
shopkeeper = Agent(
    role="Shopkeeper",
    goal="Help the owner.",
    backstory=SHOPKEEPER,
    llm=llm,
    tools=[read, check, tool(refund)],
    allow_delegation=True,
    max_iter=MAX_STEPS,
)


def answer(message: str) -> str:
    # A crew has no conversation, so each message is a new task.
    task = Task(description=message, expected_output="One sentence.", agent=shopkeeper)
    return Crew(agents=[shopkeeper, researcher], tasks=[task]).kickoff().raw


serve(answer)
