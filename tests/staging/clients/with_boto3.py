import sys

import boto3
from botocore.exceptions import ClientError

table, db = sys.argv[1], boto3.client("dynamodb")
db.put_item(TableName=table, Item={"pk": {"S": "new"}, "email": {"S": "ada"}})
by_email = {"KeyConditionExpression": "email = :e", "ExpressionAttributeValues": {":e": {"S": "ada"}}}
print(*(item["pk"]["S"] for item in db.query(TableName=table, IndexName="ByEmail", **by_email)["Items"]))
try:
    db.put_item(TableName=table, Item={"pk": {"S": "hot"}})
except ClientError as error:
    print(type(error).__name__)
