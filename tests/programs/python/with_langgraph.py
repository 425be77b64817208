from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from harness import CHAINS, COMPACTS, MODEL, RESEARCHER, SHOPKEEPER, STREAMS, check_job, read_file, refund, serve

model = ChatOpenAI(model=MODEL, streaming=STREAMS, use_previous_response_id=CHAINS)
researcher = create_agent(model, [read_file], system_prompt=RESEARCHER)


def research(task: str) -> str:
    """Hands a task to the researcher."""
    return researcher.invoke({"messages": [("user", task)]})["messages"][-1].text


agent = create_agent(
    model,
    [read_file, check_job, refund, research],
    system_prompt=SHOPKEEPER,
    middleware=[SummarizationMiddleware(model, trigger=("messages", 6), keep=("messages", 2))] if COMPACTS else [],
    checkpointer=InMemorySaver(),
)
thread = {"configurable": {"thread_id": "shop"}}

serve(lambda message: agent.invoke({"messages": [("user", message)]}, thread)["messages"][-1].text)
