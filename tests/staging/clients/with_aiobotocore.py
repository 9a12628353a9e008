import asyncio
import sys

from aiobotocore.session import get_session
from botocore.exceptions import ClientError


async def main(table):
    async with get_session().create_client("dynamodb") as db:
        await db.put_item(TableName=table, Item={"pk": {"S": "new"}, "email": {"S": "ada"}})
        by_email = {"KeyConditionExpression": "email = :e", "ExpressionAttributeValues": {":e": {"S": "ada"}}}
        page = await db.query(TableName=table, IndexName="ByEmail", **by_email)
        print(*(item["pk"]["S"] for item in page["Items"]))
        try:
            await db.put_item(TableName=table, Item={"pk": {"S": "hot"}})
        except ClientError as error:
            print(type(error).__name__)


asyncio.run(main(sys.argv[1]))
