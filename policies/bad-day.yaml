# A little of everything that retry logic should survive, on every table.
seed: 1
lag:
  - delay: {p50: 100ms, p99: 3s}
faults:
  - {fault: latency, delay: {p50: 5ms, p99: 200ms}, rate: 20%}
  - {fault: unprocessed, rate: 30%}
  - {fault: throttle, rate: 5%}
  - {fault: error, rate: 1%}
  - {fault: reply_lost, rate: 1%}
  - {fault: short_page, items: 3, rate: 20%}
