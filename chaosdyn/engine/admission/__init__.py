"""Puts calls to the capacity model."""

from chaosdyn.capacity.status import ResourceStatus
from chaosdyn.engine.admission.admission import Admission

__all__ = ["Admission", "ResourceStatus"]
