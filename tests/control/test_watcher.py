import asyncio
import os

import pytest

from chaosdyn.control.watcher import Watcher
from chaosdyn.engine.engine import Engine
from chaosdyn.policy.loading import load_policy, read_yaml
from chaosdyn.policy.schema import Policy


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("seed: 1\n")
    return path


@pytest.fixture
def engine(file):
    return Engine(load_policy(str(file)))


@pytest.fixture
def watcher(engine, file):
    return Watcher(engine, file)


def look(watcher, times=2):
    for _ in range(times):
        asyncio.run(watcher.look())


def test_a_file_is_read_only_once_it_stands_still(engine, watcher, file):
    file.write_text("seed: 2")
    look(watcher, 1)
    file.write_text("seed: 22\n")
    look(watcher, 1)
    assert engine.rulebook.policy.seed == 1
    look(watcher, 1)
    assert engine.rulebook.policy.seed == 22


def test_a_file_left_empty_keeps_the_policy_but_one_with_no_rules_does_not(engine, watcher, file):
    file.write_text("")
    look(watcher, 4)
    assert engine.rulebook.policy.seed == 1
    assert "the file is empty" in watcher.problem
    file.write_text("# seed: 1\n")
    look(watcher)
    assert (engine.rulebook.policy.seed, watcher.problem) == (0, None)


def test_a_save_that_begins_during_the_read_is_waited_for(engine, watcher, file, monkeypatch):
    def read_half_saved(model, path):
        file.write_text("seed: 3")
        half = read_yaml(model, path)
        file.write_text("seed: 333\n")
        return half

    file.write_text("seed: 22\n")
    with monkeypatch.context() as patch:
        patch.setattr("chaosdyn.control.watcher.read_yaml", read_half_saved)
        look(watcher)
    assert engine.rulebook.policy.seed == 1
    look(watcher)
    assert engine.rulebook.policy.seed == 333


def test_a_bad_edit_keeps_the_old_policy_and_says_why_once(engine, watcher, file, caplog):
    file.write_text("seed: 2\nlgs: []\n")
    look(watcher, 4)
    assert engine.rulebook.policy.seed == 1
    assert watcher.problem.startswith(f"{file}:2: lgs: unknown key")
    assert caplog.text.count(watcher.problem) == 1

    file.write_text("seed: 3\n")
    look(watcher)
    assert (engine.rulebook.policy.seed, watcher.problem) == (3, None)


def test_a_file_may_vanish_and_come_back(engine, watcher, file):
    file.unlink()
    look(watcher)
    assert (engine.rulebook.policy.seed, watcher.problem) == (1, f"{file}: No such file or directory")
    file.write_text("seed: 4\n")
    look(watcher)
    assert (engine.rulebook.policy.seed, watcher.problem) == (4, None)


def test_a_swapped_symlink_is_a_change(engine, file, tmp_path):
    link, other = tmp_path / "link.yaml", tmp_path / "other.yaml"
    link.symlink_to(file)
    watcher = Watcher(engine, link)
    other.write_text("seed: 5\n")
    link.unlink()
    link.symlink_to(other)
    look(watcher)
    assert engine.rulebook.policy.seed == 5


def test_an_unchanged_file_does_not_undo_an_applied_policy(engine, watcher):
    engine.apply(Policy(seed=6))
    look(watcher)
    assert engine.rulebook.policy.seed == 6


def test_expiry_is_noticed_with_no_traffic():
    engine = Engine(Policy(expires="1h"))
    engine.clock.advance(3600)
    assert engine.rulebook.active

    async def until_inactive():
        watching = asyncio.create_task(Watcher(engine, None).run())
        while engine.rulebook.active:
            assert not (await asyncio.wait([watching], timeout=0.05))[0]

    asyncio.run(asyncio.wait_for(until_inactive(), 30))


def test_a_pipe_is_not_watched(engine, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert Watcher(engine, tmp_path / "pipe").policy_file is None
