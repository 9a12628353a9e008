set -e
aws dynamodb put-item --table-name "$1" --item '{"pk": {"S": "new"}, "email": {"S": "ada"}}'
aws dynamodb query --table-name "$1" --index-name ByEmail --key-condition-expression 'email = :e' \
    --expression-attribute-values '{":e": {"S": "ada"}}' --query 'Items[].pk.S' --output text | tr '\t' ' '
aws dynamodb put-item --table-name "$1" --item '{"pk": {"S": "hot"}}' 2>&1 | sed -n 's/.*occurred (\([A-Za-z]*\)).*/\1/p'
