# The config that the example workflows expect. `triage` needs only the provider:
#
#   dizgin run examples/triage/workflow.yaml --input examples/triage/simulated.csv --config examples/dizgin.yaml
#
# The others call the tools below. Point them at your own services, or see them all at work,
# on simulated ones, with `dizgin demo`.
providers:
  main:
    api: openai
    base_url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY

tools:
  customer_history:
    description: One customer's verification status and earlier withdrawals.
    url: http://127.0.0.1:9000/customer_history
    effect: read
    cache: true
    timeout: 10s
    input: {type: object, required: [customer], properties: {customer: {type: string}}}

  search:
    description: Search public filings and news. Returns passages, each with an id.
    url: http://127.0.0.1:9000/search
    effect: read
    untrusted: true # anyone can write what it returns
    cost_usd: 0.002
    timeout: 10s
    input:
      type: object
      required: [query]
      properties:
        query: {type: string}
        page: {type: integer, minimum: 1}

  order:
    description: An order's total and delivery status.
    url: http://127.0.0.1:9000/order
    effect: read
    timeout: 10s
    input: {type: object, required: [order_id], properties: {order_id: {type: string}}}

  store_credit:
    description: Refund an order as credit on the customer's account.
    url: http://127.0.0.1:9000/store_credit
    effect: write
    key: args.order_id
    timeout: 10s
    input:
      type: object
      required: [order_id, amount_usd]
      properties:
        order_id: {type: string}
        amount_usd: {type: number, exclusiveMinimum: 0, maximum: 50}

  refund:
    description: Refund an order to the customer's card.
    url: http://127.0.0.1:9000/refund
    effect: irreversible # a person approves each call
    key: args.order_id # one refund per order, however many runs ask
    timeout: 10s
    input:
      type: object
      required: [order_id, amount_usd]
      properties:
        order_id: {type: string}
        amount_usd: {type: number, exclusiveMinimum: 0}
