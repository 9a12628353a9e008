"""The admin port: metrics, health and the control API."""
