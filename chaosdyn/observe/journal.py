"""The journal: a run's records as JSON Lines, in a directory of rotated files."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Full, Queue
from threading import Thread

import orjson

from chaosdyn.dynamo.values import MALFORMED, Json
from chaosdyn.observe.history import History

FORMAT = 1
FILE_BYTES = 8 * 1024**2
MOST_FILES = 32
MOST_WAITING = 1000
CLOSE_SECONDS = 5

_FILES = "chaosdyn-*.jsonl"
_FIRST_PART = "-000000.jsonl"

log = logging.getLogger(__name__)


class JournalError(Exception):
    pass


class Journal:
    """A thread does the writing, so a slow or full disk costs records and never holds up a call.

    Records are numbered, so that a reader notices those that are missing.
    """

    def __init__(self, directory: Path, rules: Callable[[], Json]) -> None:
        """`rules` gives the rules in force, with which each file begins. Raises OSError."""
        self._directory = directory
        self._rules = rules
        self._run = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        self._number = self._part = self._bytes = 0
        self._waiting: Queue[tuple[Path, bytes] | None] = Queue(MOST_WAITING)
        directory.mkdir(parents=True, exist_ok=True)
        self._path().touch(0o600)
        self._writer = Thread(target=self._write_all, name="chaosdyn-journal", daemon=True)
        self._writer.start()

    def write(self, records: list[Json]) -> None:
        lines = []
        if not self._bytes:
            header = {"type": "header", "format": FORMAT, "run": self._run, "time": records[0]["time"]}
            lines.append(orjson.dumps(header | self._rules()))
        for record in records:
            self._number += 1
            lines.append(orjson.dumps({"n": self._number, **record}))
        data = b"\n".join(lines) + b"\n"
        with suppress(Full):
            self._waiting.put_nowait((self._path(), data))
            self._bytes += len(data)
        if self._bytes >= FILE_BYTES:
            self._part, self._bytes = self._part + 1, 0

    def close(self) -> None:
        with suppress(Full):
            self._waiting.put(None, timeout=CLOSE_SECONDS)
            self._writer.join(CLOSE_SECONDS)

    def _path(self) -> Path:
        return self._directory / _FILES.replace("*", f"{self._run}-{self._part:06}")

    def _write_all(self) -> None:
        current, failing = None, False
        for path, data in iter(self._waiting.get, None):
            try:
                if path != current:
                    path.touch(0o600)
                    for old in sorted(self._directory.glob(_FILES))[:-MOST_FILES]:
                        old.unlink(missing_ok=True)
                    current = path
                with path.open("ab") as file:
                    # A write that failed may have left half a line.
                    file.write(b"\n" + data if failing else data)
                failing = False
            except OSError as error:
                if not failing:
                    log.error("the journal is losing records: %s", error)
                failing = True


def read_journal(path: Path, *, every_run: bool = False) -> tuple[History, bool]:
    """The history of the latest run, or of all, and whether it has its end. Raises JournalError and OSError."""
    history, run, number, ended = History(), None, 0, False
    for record in _records(sorted(path.glob(_FILES)) if path.is_dir() else [path]):
        # A record that can't be used shows as a gap in the numbers.
        with suppress(*MALFORMED):
            if record["type"] == "header":
                _check_format(record, path)
                if record["run"] != run:
                    if not every_run:
                        history = History()
                    run, number, ended = record["run"], 0, False
                    history.add(record | {"type": "start"})
                history.add(record | {"type": "rules", "removed": []})
            elif run is not None:
                if record["n"] != number + 1:
                    history.note_gap(float(record["time"]))
                history.add(record)
                number, ended = record["n"], record["type"] == "end"
    if run is None:
        raise JournalError(f"{path} holds no chaosdyn journal: `chaosdyn serve --journal DIR` writes one")
    return history, ended


def _records(paths: list[Path]) -> Iterator[Json]:
    for path in paths:
        records = _lines(path)
        first = next(records, None)
        if path.name.endswith(_FIRST_PART) and (first is None or first.get("type") != "header"):
            # A run whose beginning was lost must not be taken for more of the run before it.
            run = path.name.removeprefix("chaosdyn-").removesuffix(_FIRST_PART)
            time = (first or {}).get("time") or path.stat().st_mtime
            yield {"type": "header", "format": FORMAT, "run": run, "time": time, "seed": 0, "added": {}}
        if first is not None:
            yield first
        yield from records


def _lines(path: Path) -> Iterator[Json]:
    with path.open("rb") as file:
        for line in file:
            with suppress(orjson.JSONDecodeError):
                if isinstance(record := orjson.loads(line.decode("utf-8-sig", errors="replace")), dict):
                    yield record


def _check_format(header: Json, path: Path) -> None:
    if header["format"] > FORMAT:
        raise JournalError(f"{path} is in journal format {header['format']}: upgrade chaosdyn, which reads {FORMAT}")
