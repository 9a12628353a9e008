import pytest

from chaosdyn.dynamo.sizes import item_size
from chaosdyn.dynamo.values import MALFORMED


@pytest.mark.parametrize(
    ("value", "size"),
    [
        ({"S": "abc"}, 3),
        ({"S": "é😀"}, 6),
        ({"S": ""}, 0),
        ({"B": "AAE="}, 2),
        ({"B": "AA=="}, 1),
        ({"B": "AAEC"}, 3),
        ({"BOOL": False}, 1),
        ({"NULL": True}, 1),
        ({"N": "0"}, 1),
        ({"N": "-0.00"}, 1),
        ({"N": "7"}, 2),
        ({"N": "123"}, 3),
        ({"N": "-123"}, 4),
        ({"N": "0.001200"}, 2),
        ({"N": "1000000"}, 2),
        ({"N": "1.01E+20"}, 3),
        ({"N": "9" * 38}, 20),
        ({"L": []}, 3),
        ({"L": [{"S": "ab"}, {"N": "1"}]}, 3 + 2 + 2 + 2),
        ({"M": {"key": {"M": {"é": {"NULL": True}}}}}, 3 + 1 + 3 + (3 + 1 + 2 + 1)),
        ({"SS": ["a", "bc"]}, 3),
        ({"NS": ["1", "123"]}, 5),
        ({"BS": ["AA==", "AAE="]}, 3),
    ],
)
def test_an_attribute_is_its_name_and_its_value(value, size):
    assert item_size({"name": value}) == 4 + size
    assert item_size({"ü": value, "x": {"S": "y"}}) == 2 + size + 2


@pytest.mark.parametrize("value", [{}, "text", {"S": 1}, {"X": "1"}, {"L": [1]}, {"N": None}])
def test_what_is_not_in_wire_form_is_malformed(value):
    with pytest.raises(MALFORMED):
        item_size({"a": value})


def test_depth_is_no_obstacle():
    value = {"NULL": True}
    for _ in range(2000):
        value = {"L": [value]}
    assert item_size({"a": value}) == 1 + 2000 * 4 + 1
