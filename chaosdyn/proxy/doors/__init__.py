"""How bytes get from mitmproxy to the gateway: through its flow hooks, or through the fast layer."""
