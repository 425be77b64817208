"""A crew of two checks an order and refunds it. The refund waits for a person. The shop is simulated.

    pip install "./sdk/python[crewai]"
    python examples/crewai/main.py

It needs DIZGIN_URL, DIZGIN_KEY, OPENAI_BASE_URL and OPENAI_API_KEY, as the server's /connect page shows them.
"""

import os

from crewai.tools import tool

import dizgin.crewai
from crewai import LLM, Agent, Crew, Task

MODEL = os.environ.get("MODEL", "gpt-5-mini")
REQUEST = "Order 7 arrived broken. Please refund it."


@tool
def find_order(order: int) -> str:
    """Says what an order held and cost."""
    return f"Order {order}: one teapot, $40, delivered."


@tool
def refund(order: int, amount: int) -> str:
    """Pays back an amount in dollars."""
    print(f"Simulated refund of ${amount} for order {order}")
    return "Refunded."


llm = LLM(model=MODEL, provider="openai")
support = Agent(role="Support", goal="Find the facts.", backstory="You know the shop.", llm=llm, tools=[find_order])
billing = Agent(role="Billing", goal="Refund what is owed.", backstory="You keep the books.", llm=llm, tools=[refund])
crew = Crew(
    agents=[support, billing],
    tasks=[
        Task(description="Look into this: {request}", expected_output="The order and its price.", agent=support),
        Task(description="Refund that order.", expected_output="A line for the customer.", agent=billing),
    ],
)

dizgin.crewai.attach(read=[find_order], irreversible=[refund])

with dizgin.run("refunds-crewai") as run:
    print(f"Follow the run, and approve the refund, at {run.url}")
    run.output = str(crew.kickoff({"request": REQUEST}))
    print(run.output)
