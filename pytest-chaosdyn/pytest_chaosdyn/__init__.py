"""The `chaos` fixture. These names are for annotations: pytest finds the plugin by itself."""

from pytest_chaosdyn.api import ChaosdynError
from pytest_chaosdyn.calls import Call
from pytest_chaosdyn.chaos import Chaos
from pytest_chaosdyn.fault import Fault

__all__ = ["Call", "Chaos", "ChaosdynError", "Fault"]
