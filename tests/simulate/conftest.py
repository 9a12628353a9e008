import json

import pytest

from chaosdyn.simulate.loading import load_workload


@pytest.fixture
def load(tmp_path):
    """Loads a workload from text, or from data."""

    def load(workload):
        path = tmp_path / "workload.yaml"
        path.write_text(workload if isinstance(workload, str) else json.dumps(workload))
        return load_workload(str(path))

    return load
