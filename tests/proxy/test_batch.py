import asyncio

from chaosdyn.proxy.batch import Batch


def test_steps_wait_for_the_end_of_the_turn_and_run_stage_by_stage():
    async def story():
        batch, done = Batch(), []

        def first(data):
            done.append(data)
            batch.add(done.append, data.upper())

        batch.add(first, b"a")
        batch.add(first, b"b")
        assert done == []
        await asyncio.sleep(0)
        assert done == [b"a", b"b", b"A", b"B"]

    asyncio.run(story())


def test_a_step_that_fails_is_reported_and_the_rest_still_run(caplog):
    async def story():
        batch, done = Batch(), []
        batch.add(int, b"no number")
        batch.add(done.append, b"a")
        for _ in range(2):
            await asyncio.sleep(0)
        return done

    assert asyncio.run(story()) == [b"a"]
    assert "no number" in caplog.text
