expires: 1h
lag:
  - {table: Orders, index: ByStatus, client: checkout, delay: {p50: 500ms, p99: 5s}}
faults:
  - {table: Orders, client: checkout, fault: throttle, rate: 5%}
