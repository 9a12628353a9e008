"""The parts that load benchmarks are built from: nginx as a backend, wrk as a client, and the proxies between."""
