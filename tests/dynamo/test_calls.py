import json

from hypothesis import given
from hypothesis import strategies as st

from chaosdyn.dynamo.calls import DATA_OPERATIONS, Call, Caller, Shape

WORDS = "TableName RequestItems TransactItems Statement Statements TransactStatements Keys Put PutRequest Item Key"
words = st.sampled_from([*WORDS.split(), "SELECT * FROM T"])
documents = st.recursive(
    st.none() | st.integers(0, 1) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
)


@given(st.sampled_from(list(DATA_OPERATIONS)), documents)
def test_any_json_is_decoded_or_has_a_problem(operation, document):
    call = Call(operation, json.dumps(document).encode(), Caller())
    assert bool(call.actions) == (call.problem is None) == (call.shape is not Shape.OTHER)
    assert all(isinstance(action.table_name, str) for action in call.actions)


def test_a_table_may_be_named_by_arn():
    arn = "arn:aws:dynamodb:eu-west-1:123456789012:table/Orders"
    body = json.dumps({"RequestItems": {arn: {"Keys": [{}], "ConsistentRead": True}}}).encode()
    (action,) = Call("BatchGetItem", body, Caller()).actions
    assert (action.table_name, action.reference, action.params) == ("Orders", arn, {"Key": {}, "ConsistentRead": True})
