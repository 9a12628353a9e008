"""A chaos proxy for DynamoDB."""
