from agents import Agent, OpenAIResponsesCompactionSession, Runner, SQLiteSession, function_tool

from harness import COMPACTS, MAX_STEPS, MODEL, RESEARCHER, SHOPKEEPER, check_job, read_file, serve

read, check = function_tool(read_file), function_tool(check_job)
researcher = Agent("Researcher", instructions=RESEARCHER, model=MODEL, tools=[read])
research = researcher.as_tool("research", "Hands a task to the researcher.")
agent = Agent("Shopkeeper", instructions=SHOPKEEPER, model=MODEL, tools=[read, check, research])

session = SQLiteSession("shop")
if COMPACTS:
    session = OpenAIResponsesCompactionSession(
        "shop", session, should_trigger_compaction=lambda state: len(state["compaction_candidate_items"]) > 5
    )

serve(lambda message: Runner.run_sync(agent, message, session=session, max_turns=MAX_STEPS).final_output)
