import sys

import smolagents

from harness import MAX_STEPS, MODEL, RESEARCHER, STREAMS, check_job, read_file, refund, serve

Agent = getattr(smolagents, sys.argv[1])
model = smolagents.OpenAIModel(MODEL)
read, check = smolagents.tool(read_file), smolagents.tool(check_job)
researcher = Agent(tools=[read], model=model, name="research", description=RESEARCHER)
tools = [read, check, smolagents.tool(refund)]
agent = Agent(tools=tools, model=model, managed_agents=[researcher], max_steps=MAX_STEPS, stream_outputs=STREAMS)

serve(lambda message: agent.run(message, reset=False))
