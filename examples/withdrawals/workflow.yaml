name: withdrawals
description: Say why each withdrawal was rejected. People check the doubtful ones.
limits: {cost_usd: 0.50}

input:
  type: object
  required: [records]
  properties:
    records:
      type: array
      items:
        type: object
        required: [id, customer, message]

agents:
  labeller:
    model: main/gpt-5-mini
    prompt: |
      You explain rejected withdrawals. Look up each customer's history once, then label every
      record from its message and that history. Give the reason in one sentence. If the two
      do not settle the cause, give your best label and set confidence to low.
    tools: [customer_history]
    max_output_tokens: 4096
    output:
      type: object
      required: [label, reason, confidence]
      properties:
        label:
          enum: [kyc_missing, limit_exceeded, insufficient_funds, account_mismatch, suspected_fraud, bank_unavailable, other]
        reason: {type: string, maxLength: 200}
        confidence: {enum: [high, low]}

steps:
  - id: label
    fan_out:
      over: input.records
      id: id
      shard_by: customer # one customer's records stay together, so each history is fetched once
      batch: 9
      concurrency: 4
      agent: labeller
    review_when: item.confidence == "low"
