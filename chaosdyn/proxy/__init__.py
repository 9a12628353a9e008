"""The two doors into mitmproxy, the gateway behind them, and the way to the backend."""
