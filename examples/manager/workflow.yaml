name: manager
description: A manager has one analyst look into each company, then compares them.
limits: {cost_usd: 1, depth: 1}

input:
  type: object
  required: [companies]
  properties:
    companies: {type: array, minItems: 2, items: {type: string}}

agents:
  manager:
    model: main/gpt-5
    prompt: You compare suppliers. Delegate every company to an analyst at once, then recommend one from their reports.
    delegates: [analyst]
    max_output_tokens: 2048
    output:
      type: object
      required: [recommended, why]
      properties:
        recommended: {type: string}
        why: {type: string}

  analyst: # each delegation is a child run with a clean context
    description: Reports on one company.
    model: main/gpt-5-mini
    prompt: You report on one company. Search for it, sum up what you find, and rate the risk of relying on it.
    input: {type: object, required: [company], properties: {company: {type: string}}}
    tools: [search]
    max_output_tokens: 2048
    output:
      type: object
      required: [company, summary, risk]
      properties:
        company: {type: string}
        summary: {type: string}
        risk: {enum: [low, medium, high]}

steps:
  - {id: compare, agent: manager}
