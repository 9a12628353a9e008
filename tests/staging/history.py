"""The checker: what clients were told of each write, against what the backend applied."""

import json
from collections import Counter
from enum import Enum


class Told(Enum):
    ACKNOWLEDGED = "acknowledged"
    REFUSED = "refused"
    UNKNOWN = "unknown"


def name_of(write):
    """No two writes of a run are alike, so a write's whole text names it, and an altered one is a stranger."""
    return json.dumps(write, sort_keys=True)


def violations(told, applied):
    """`told` maps each write's name to a Told, and `applied` has a name for each time that one was applied."""
    times = Counter(applied)
    found = {
        "acknowledged but missing": [name for name in told if told[name] is Told.ACKNOWLEDGED and not times[name]],
        "refused but present": [name for name in told if told[name] is Told.REFUSED and times[name]],
        "applied twice": [name for name in times if times[name] > 1],
        "never sent": [name for name in times if times[name] and name not in told],
    }
    return {kind: names for kind, names in found.items() if names}
