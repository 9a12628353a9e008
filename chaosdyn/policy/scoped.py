"""The rules for one table, indexed so that hundreds with different key prefixes cost no more than one."""

from collections.abc import Sequence
from functools import cached_property

from chaosdyn.dynamo.actions import Action
from chaosdyn.policy.rule import Rule


class Scoped[R: Rule](tuple[R, ...]):
    def covering(self, action: Action, client: str) -> Sequence[R]:
        """The rules, in order, whose `client` and `key_prefix` admit the action. Raises Unmodelled."""
        if self._all_cover:
            return self
        places = self._places.get(None, [])
        if self._lengths and (text := action.partition_text()) is not None:
            prefixes = (text[:length] for length in self._lengths if length <= len(text))
            places = sorted([*places, *(place for prefix in prefixes for place in self._places.get(prefix, ()))])
        return [self[place] for place in places if self[place].admits(client)]

    @cached_property
    def _all_cover(self) -> bool:
        return all(rule.client is None and rule.key_prefix is None for rule in self)

    @cached_property
    def _places(self) -> dict[str | None, list[int]]:
        places: dict[str | None, list[int]] = {}
        for place, rule in enumerate(self):
            places.setdefault(rule.key_prefix, []).append(place)
        return places

    @cached_property
    def _lengths(self) -> set[int]:
        return {len(prefix) for prefix in self._places if prefix is not None}
