# The input is a table with a `text` column. The six intents are named as in PolyAI's BANKING77.
name: triage
description: Sort banking queries into six cash-withdrawal intents, or other.
limits: {cost_usd: 5, deadline: 2h} # for the whole table; room for a few thousand rows
on_trip: stop

agents:
  sorter:
    model: main/gpt-5-mini
    prompt: |
      You sort customers' messages to a bank. Give each record one label.

      cash_withdrawal_charge: asks about a fee for taking out cash.
      cash_withdrawal_not_recognised: sees a cash withdrawal that they did not make.
      declined_cash_withdrawal: a cash machine refused to pay out.
      pending_cash_withdrawal: a cash withdrawal still shows as pending.
      wrong_amount_of_cash_received: the machine paid out less or more than they asked for.
      wrong_exchange_rate_for_cash_withdrawal: disputes the rate applied to cash taken out abroad.
      other: anything else, including card payments, transfers and top-ups with the same troubles.
    max_output_tokens: 4096
    output:
      type: object
      required: [label]
      properties:
        label:
          enum:
            - cash_withdrawal_charge
            - cash_withdrawal_not_recognised
            - declined_cash_withdrawal
            - pending_cash_withdrawal
            - wrong_amount_of_cash_received
            - wrong_exchange_rate_for_cash_withdrawal
            - other

steps:
  - id: sort
    fan_out:
      over: input.records
      fields: [text] # the model sees no other column
      batch: 20
      concurrency: 8
      agent: sorter
