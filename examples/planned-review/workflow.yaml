name: planned-review
description: A planner asks questions, a researcher answers them, and a reviewer sends back what is still open.

input: {type: object, required: [topic], properties: {topic: {type: string}}}

record:
  open: {initial: []}
  evidence: {initial: [], reducer: union}
# Two laps in a row that change neither are no progress, however fresh the talk.
progress: "[record.open, record.evidence]"

agents:
  planner:
    model: main/gpt-5
    prompt: You plan a review. List the three or four questions that it must answer.
    writes: [open]
    max_output_tokens: 2048
    output: &questions
      type: object
      required: [open]
      properties:
        open: {type: array, items: {type: string}}

  researcher:
    model: main/gpt-5-mini
    prompt: You answer open questions. Search for the first two, and give evidence for those that you can answer.
    tools: [search]
    reads: [open]
    writes: [evidence]
    max_output_tokens: 2048
    output:
      type: object
      required: [evidence]
      properties:
        evidence:
          type: array
          items:
            type: object
            required: [question, source, finding]
            properties:
              question: {type: string}
              source: {type: string}
              finding: {type: string}

  reviewer:
    model: main/gpt-5-mini
    prompt: You check a review. List the open questions that the evidence does not answer.
    reads: [open, evidence]
    writes: [open]
    max_output_tokens: 2048
    output: *questions

steps:
  - {id: plan, agent: planner}
  - {id: research, agent: researcher}
  - id: check
    agent: reviewer
    next: [{when: size(record.open) > 0, to: research}]

output: "{'topic': input.topic, 'evidence': record.evidence}"
