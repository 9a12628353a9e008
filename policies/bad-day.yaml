# A little of everything that retry logic should survive, on every table.
# A rule that never fires makes a run inconclusive, so copy this and drop those that your app can't meet.
seed: 1
lag:
  - {name: slow-indexes, delay: {p50: 100ms, p99: 3s}}
faults:
  - {name: slow-calls, fault: latency, delay: {p50: 5ms, p99: 200ms}, rate: 20%}
  - {name: partial-batches, fault: unprocessed, rate: 30%}
  - {name: throttles, fault: throttle, rate: 5%}
  - {name: server-errors, fault: error, rate: 1%}
  - {name: lost-replies, fault: reply_lost, rate: 1%}
  - {name: short-pages, fault: short_page, items: 3, rate: 20%}
