from crewai.tools import tool

from crewai import Agent, Crew, Task
from harness import MAX_STEPS, MODEL, RESEARCHER, SHOPKEEPER, check_job, read_file, serve

llm = f"openai/{MODEL}"
read, check = tool(read_file), tool(check_job)
# A status that is served from the crew's cache would never change.
check.cache_function = lambda *_: False
researcher = Agent(role="Researcher", goal="Find facts.", backstory=RESEARCHER, llm=llm, tools=[read])
shopkeeper = Agent(
    role="Shopkeeper",
    goal="Help the owner.",
    backstory=SHOPKEEPER,
    llm=llm,
    tools=[read, check],
    allow_delegation=True,
    max_iter=MAX_STEPS,
)


def answer(message: str) -> str:
    # A crew has no conversation, so each message is a new task.
    task = Task(description=message, expected_output="One sentence.", agent=shopkeeper)
    return Crew(agents=[shopkeeper, researcher], tasks=[task]).kickoff().raw


serve(answer)
