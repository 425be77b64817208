name: research
description: A researcher gathers findings and hands them to a writer.
on_trip: stop
slo: {p99: 2m}

input: {type: object, required: [topic], properties: {topic: {type: string}}}

agents:
  researcher:
    description: Finds sourced facts on a topic.
    model: main/gpt-5-mini
    prompt: |
      You research a topic for a short briefing. Search for it, then hand the writer what you found.
      Stop searching once you have three findings.
    input: {type: object, required: [topic], properties: {topic: {type: string}}}
    tools: [search]
    handoffs: [writer]
    max_output_tokens: 2048

  writer:
    description: Turns findings into a briefing.
    model: main/gpt-5
    fallback: main/gpt-5-mini
    prompt: |
      You write a briefing of one paragraph from the findings alone, and list the ids that you used.
      If they are too thin, hand the topic back to the researcher.
    input: # all that crosses the handoff: the writer never sees the researcher's history
      type: object
      required: [topic, findings]
      properties:
        topic: {type: string}
        findings:
          type: array
          items: {type: object, required: [id, text], properties: {id: {type: string}, text: {type: string}}}
    handoffs: [researcher]
    cites: [sources]
    max_output_tokens: 2048
    output:
      type: object
      required: [title, summary, sources]
      properties:
        title: {type: string}
        summary: {type: string}
        sources: {type: array, items: {type: string}}

steps:
  - {id: brief, agent: researcher}
