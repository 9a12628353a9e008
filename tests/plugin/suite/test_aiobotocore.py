import asyncio

import pytest
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from botocore.exceptions import ClientError
from shop import count_orders, make_orders


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
def test_it_is_rerouted_and_does_not_back_off(chaos, orders, mode):
    async def put():
        config = AioConfig(retries={"mode": mode, "total_max_attempts": 30})
        async with get_session().create_client("dynamodb", config=config) as db:
            # With its backoff, 30 attempts would take minutes.
            await asyncio.wait_for(db.put_item(TableName="Orders", Item=make_orders(1)[0]), 60)

    with chaos.throttle("Orders", until="app_sees_it") as fault:
        with pytest.raises(ClientError, match="Throttling"):
            asyncio.run(put())
        asyncio.run(put())
    assert (fault.fired, count_orders()) == (30, 1)
