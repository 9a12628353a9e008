package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
)

type item = map[string]types.AttributeValue

func text(value string) types.AttributeValue { return &types.AttributeValueMemberS{Value: value} }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, table := context.Background(), &os.Args[1]
	db := dynamodb.NewFromConfig(must(config.LoadDefaultConfig(ctx)), func(o *dynamodb.Options) {
		o.EndpointResolver = dynamodb.EndpointResolverFromURL(os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"))
	})
	must(db.PutItem(ctx, &dynamodb.PutItemInput{TableName: table, Item: item{"pk": text("new"), "email": text("ada")}}))
	page := must(db.Query(ctx, &dynamodb.QueryInput{
		TableName:                 table,
		IndexName:                 aws.String("ByEmail"),
		KeyConditionExpression:    aws.String("email = :e"),
		ExpressionAttributeValues: item{":e": text("ada")},
	}))
	var keys []string
	for _, found := range page.Items {
		keys = append(keys, found["pk"].(*types.AttributeValueMemberS).Value)
	}
	fmt.Println(strings.Join(keys, " "))
	_, err := db.PutItem(ctx, &dynamodb.PutItemInput{TableName: table, Item: item{"pk": text("hot")}})
	var refusal smithy.APIError
	if errors.As(err, &refusal) {
		fmt.Println(refusal.ErrorCode())
	}
}
