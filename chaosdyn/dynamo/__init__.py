"""What DynamoDB is: calls, replies, values, schemas and expressions."""
