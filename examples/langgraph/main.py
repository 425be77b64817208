"""A LangGraph supervisor hands a complaint to billing. The refund waits for a person. The shop is simulated.

    pip install "./sdk/python[langgraph]" langchain langchain-openai langgraph-supervisor
    python examples/langgraph/main.py

It needs DIZGIN_URL, DIZGIN_KEY, OPENAI_BASE_URL and OPENAI_API_KEY, as the server's /connect page shows them.
"""

import os

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph_supervisor import create_supervisor

import dizgin.langgraph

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


model = ChatOpenAI(model=MODEL)
billing = create_agent(model, [find_order, refund], name="billing", system_prompt="Check the order, then refund it.")
graph = create_supervisor([billing], model=model, prompt="Send refunds to billing.").compile()

dizgin.langgraph.attach(read=[find_order], irreversible=[refund])

with dizgin.run("refunds-langgraph") as run:
    print(f"Follow the run, and approve the refund, at {run.url}")
    run.output = graph.invoke({"messages": [HumanMessage(REQUEST)]})["messages"][-1].text
    print(run.output)
