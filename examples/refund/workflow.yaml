# What each tool may do is in dizgin.yaml: `refund` is irreversible, so a person approves its exact
# arguments, and its business key pays an order once, however many runs ask.
name: refund
description: Refund an order, as store credit if it is small and to the card once a person approves.
limits: {effects: 3, cost_usd: 0.25}

input:
  type: object
  required: [order_id, complaint]
  properties:
    order_id: {type: string}
    complaint: {type: string}

agents:
  clerk:
    model: main/gpt-5-mini
    prompt: |
      You handle refunds. Look up the order, then refund its total: as store credit up to $50,
      and to the card above that. If a refund is refused, do not try another way.
    tools: [order, store_credit, refund]
    max_output_tokens: 2048
    output:
      type: object
      required: [refunded, note]
      properties:
        refunded: {type: boolean}
        note: {type: string, description: One sentence for the customer.}

steps:
  - {id: settle, agent: clerk}
