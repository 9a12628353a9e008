# Format 1, which every later release must open. Never edit what is here.
version: 1
seed: 7
expires: 1h30m
lag:
  - {name: email, table: Members, index: EmailIndex, delay: 2s, rate: 50%, key_prefix: test-, client: web}
  - {table: "Orders*", delay: {min: 100ms, max: 3s}}
  - {table: Carts, reads: table, delay: {p50: 20ms, p99: 2s}}
  - {delay: hold}
capacity:
  - {table: Orders, scale: 0.05, backlog: 1s, burst: 300s, account_limit: 40000}
faults:
  - {table: Orders, operation: UpdateItem, fault: reply_lost, reply: error, rate: 2%}
  - {fault: throttle, index: ByStatus, reason: IndexWriteKeyRangeThroughputExceeded, until: app_sees_it}
  - {fault: unprocessed, leave: [10, 3]}
  - {fault: error, error: ServiceUnavailable, times: 3, after: 10}
  - {fault: latency, delay: 50ms, side: reply, operation: [GetItem, Query]}
  - {fault: reset}
  - {fault: short_page, items: 2}
  - {fault: empty_page}
  - {fault: cancel_transaction, reasons: [None, TransactionConflict]}
expect:
  unique: [{table: Members, index: EmailIndex}]
limits: {log_memory: 64MB, own_reads: 100}
