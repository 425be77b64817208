import asyncio

from agents import Agent, OpenAIResponsesCompactionSession, Runner, SQLiteSession, function_tool

from harness import (
    CHAINS,
    COMPACTS,
    CONVERSATION,
    MAX_STEPS,
    MODEL,
    RESEARCHER,
    SHOPKEEPER,
    STREAMS,
    check_job,
    read_file,
    refund,
    serve,
)

read, check = function_tool(read_file), function_tool(check_job)
researcher = Agent("Researcher", instructions=RESEARCHER, model=MODEL, tools=[read])
research = researcher.as_tool("research", "Hands a task to the researcher.")
agent = Agent("Shopkeeper", instructions=SHOPKEEPER, model=MODEL, tools=[read, check, function_tool(refund), research])

session = SQLiteSession("shop")
if COMPACTS:
    session = OpenAIResponsesCompactionSession(
        "shop", session, should_trigger_compaction=lambda state: len(state["compaction_candidate_items"]) > 5
    )
history = {"session": session}
if CHAINS or CONVERSATION:
    history = {"auto_previous_response_id": CHAINS, "conversation_id": CONVERSATION}


async def answer(message: str) -> str:
    if STREAMS:
        result = Runner.run_streamed(agent, message, max_turns=MAX_STEPS, **history)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, message, max_turns=MAX_STEPS, **history)
    if CHAINS:
        history["previous_response_id"] = result.last_response_id
    return result.final_output


with asyncio.Runner() as loop:
    serve(lambda message: loop.run(answer(message)))
