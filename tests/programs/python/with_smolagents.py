import sys

import smolagents

from harness import MAX_STEPS, MODEL, RESEARCHER, check_job, read_file, serve

Agent = getattr(smolagents, sys.argv[1])
model = smolagents.OpenAIModel(MODEL)
read, check = smolagents.tool(read_file), smolagents.tool(check_job)
researcher = Agent(tools=[read], model=model, name="research", description=RESEARCHER)
agent = Agent(tools=[read, check], model=model, managed_agents=[researcher], max_steps=MAX_STEPS)

serve(lambda message: agent.run(message, reset=False))
