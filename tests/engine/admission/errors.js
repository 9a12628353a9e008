// Makes each call in argv[3] through the JS v3 SDK, and prints what the SDK made of its error.
const { DynamoDB } = require("@aws-sdk/client-dynamodb");

const [endpoint, calls] = process.argv.slice(2);
const db = new DynamoDB({ endpoint, maxAttempts: 2 });

const describe = (error) => ({
  code: error.name,
  message: error.message,
  reasons: error.throttlingReasons ?? error.ThrottlingReasons ?? error.CancellationReasons ?? null,
  attempts: error.$metadata.attempts,
});

Promise.all(JSON.parse(calls).map(([method, params]) => db[method](params).then(() => null, describe))).then(
  (results) => console.log(JSON.stringify(results)),
);
