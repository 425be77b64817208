"""An Agents SDK triage agent hands a complaint to billing. The refund waits for a person. The shop is simulated.

    pip install "./sdk/python[openai-agents]"
    python examples/openai_agents/main.py

It needs DIZGIN_URL, DIZGIN_KEY, OPENAI_BASE_URL and OPENAI_API_KEY, as the server's /connect page shows them.
"""

import os

from agents import Agent, Runner, function_tool

import dizgin.openai_agents

MODEL = os.environ.get("MODEL", "gpt-5-mini")
REQUEST = "Order 7 arrived broken. Please refund it."


@function_tool
def find_order(order: int) -> str:
    """Says what an order held and cost."""
    return f"Order {order}: one teapot, $40, delivered."


@function_tool
def refund(order: int, amount: int) -> str:
    """Pays back an amount in dollars."""
    print(f"Simulated refund of ${amount} for order {order}")
    return "Refunded."


billing = Agent("Billing", instructions="Check the order, then refund it.", model=MODEL, tools=[find_order, refund])
triage = Agent("Triage", instructions="Send refunds to billing.", model=MODEL, handoffs=[billing])

dizgin.openai_agents.attach(read=[find_order], irreversible=[refund])

with dizgin.run("refunds-openai_agents") as run:
    print(f"Follow the run, and approve the refund, at {run.url}")
    run.output = Runner.run_sync(triage, REQUEST).final_output
    print(run.output)
