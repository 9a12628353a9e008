from chaosdyn.dynamo.partiql.tokens import parametrize


def test_statements_that_differ_in_their_values_have_one_shape():
    shape = "SELECT * FROM T1 WHERE a2 = ? AND b IN [?, ?] AND c = ?"
    assert parametrize("SELECT * FROM T1 WHERE a2 = 'it''s' AND b IN [1.5, ?] AND c = '?'") == (
        shape,
        [{"S": "it's"}, {"N": "1.5"}, None, {"S": "?"}],
    )


def test_what_a_parameter_cannot_stand_for_stays():
    statement = """SELECT "a 1 '", l[0], m['x'] FROM T WHERE n = - 1 /* it's 2? */ -- or '3'"""
    assert parametrize(statement) == (statement, [])
