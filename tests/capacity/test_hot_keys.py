from collections import Counter
from random import Random

from chaosdyn.capacity.hot_keys import KEPT, HotKeys


def test_counts_are_close_and_memory_is_bounded():
    random, sketch, truth = Random(1), HotKeys(), Counter()
    for n in range(30_000):
        key, units = (str(int(random.paretovariate(0.5)) if n % 2 else -n),), random.choice([0.5, 1, 4])
        sketch.add(key, units)
        truth[key] += units
        assert len(sketch.counts) <= 2 * KEPT
    slack = truth.total() / KEPT
    for key, units in truth.items():
        assert units - slack <= sketch.counts.get(key, 0) <= units
