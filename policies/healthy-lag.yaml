# Index lag as on a healthy DynamoDB. In Alex DeBrie's measurements a read of a global index missed
# the write 3.46% of the time at once, 0.47% after 10 ms and 0.28% after 100 ms
# (github.com/alexdebrie/dynamodb-performance-testing). The 1 s end is our choice.
lag:
  - rate: 3.46%
    delay:
      percentiles: {86.4%: 10ms, 91.9%: 100ms, 100%: 1s}
