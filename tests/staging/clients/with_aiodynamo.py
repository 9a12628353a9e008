import asyncio
import os
import sys

from aiodynamo.client import Client
from aiodynamo.credentials import Credentials
from aiodynamo.errors import AIODynamoError
from aiodynamo.expressions import HashKey
from aiodynamo.http.aiohttp import AIOHTTP
from aiodynamo.models import RetryTimeout, StaticDelayRetry
from aiohttp import ClientSession
from yarl import URL


class RetryOnce(StaticDelayRetry):
    def delays(self):
        yield 0
        yield 0
        raise RetryTimeout


async def main(name):
    endpoint = URL(os.environ["AWS_ENDPOINT_URL_DYNAMODB"])
    # aiodynamo signs the host without its port. That suits AWS, but the stand-in is not on 443.
    as_signed = {"Host": endpoint.host} if endpoint.scheme == "https" else {}
    async with ClientSession(trust_env="USE_HTTPS_PROXY" in os.environ, headers=as_signed) as session:
        client = Client(AIOHTTP(session), Credentials.auto(), "us-east-1", endpoint, throttle_config=RetryOnce())
        table = client.table(name)
        await table.put_item({"pk": "new", "email": "ada"})
        print(*[item["pk"] async for item in table.query(HashKey("email", "ada"), index="ByEmail")])
        try:
            await table.put_item({"pk": "hot"})
        except AIODynamoError as error:
            print(type(error).__name__)


asyncio.run(main(sys.argv[1]))
