const { DynamoDB } = require("@aws-sdk/client-dynamodb");
const { HttpsProxyAgent } = require("https-proxy-agent");

async function main(TableName) {
  const db = new DynamoDB(
    process.env.USE_HTTPS_PROXY ? { requestHandler: { httpsAgent: new HttpsProxyAgent(process.env.HTTPS_PROXY) } } : {},
  );
  await db.putItem({ TableName, Item: { pk: { S: "new" }, email: { S: "ada" } } });
  const byEmail = { KeyConditionExpression: "email = :e", ExpressionAttributeValues: { ":e": { S: "ada" } } };
  const page = await db.query({ TableName, IndexName: "ByEmail", ...byEmail });
  console.log(...page.Items.map((item) => item.pk.S));
  await db.putItem({ TableName, Item: { pk: { S: "hot" } } }).catch((error) => console.log(error.name));
}

main(process.argv[2]);
