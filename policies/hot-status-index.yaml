# Orders at a twentieth of DynamoDB's limits, so that a laptop can reach them.
# An index keyed by status first lags, and then throttles the table.
capacity:
  - table: Orders
    scale: 0.05     # a partition takes 50 write units a second, not 1,000
    backlog: 2s
