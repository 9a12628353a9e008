"""One write's snapshot, packed. Decoded, an item would take several times the memory."""

import zlib

import orjson

from chaosdyn.dynamo.values import Item, Key

# The entry itself, its key and the headers of their parts.
_ENTRY_BYTES = 260
_WORTH_COMPRESSING = 256


class Entry:
    __slots__ = ("_packed", "holders", "key", "serial", "since")

    def __init__(self, key: Key, item: Item | None, serial: int, since: float, *, compress: bool) -> None:
        self.key = key
        self.serial = serial  # the order of entries across the whole log
        self.since = since
        self.holders = 0
        self._packed = b""
        if item is not None:
            text = orjson.dumps(item)
            if compress and len(text) > _WORTH_COMPRESSING:
                # A small window and hash table, as setting up the usual ones costs more than the work itself.
                deflate = zlib.compressobj(1, wbits=11, memLevel=4)
                text = deflate.compress(text) + deflate.flush()
            # orjson leaves kilobytes of spare room behind its result, which a copy sheds.
            self._packed = bytes(memoryview(text))

    def item(self) -> Item | None:
        """The item as it was before the write. None if there was none."""
        packed = self._packed
        if not packed:
            return None
        item: Item = orjson.loads(packed if packed.startswith(b"{") else zlib.decompress(packed))
        return item

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + len(self._packed) + key_bytes(self.key)

    def discard(self) -> None:
        self._packed = b""


def key_bytes(key: Key) -> int:
    return sum([len(part) if isinstance(part, str | bytes) else 50 for part in key])
