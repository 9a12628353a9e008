"""The size that DynamoDB gives an item, for capacity and for the 1 MB page."""

from chaosdyn.dynamo.values import Item, Value


def item_size(item: Item) -> int:
    """Raises one of MALFORMED if the item is not in wire form."""
    size = 0
    for name, value in item.items():
        # Most attributes are ASCII strings, and calls are what this function's time goes on.
        text = value.get("S")
        if text is not None and text.isascii() and name.isascii():
            size += len(name) + len(text)
        else:
            size += _text_size(name) + _value_size(value)
    return size


def _value_size(value: Value) -> int:
    ((type_, content),) = value.items()
    match type_:
        case "S":
            return _text_size(content)
        case "N":
            return _number_size(content)
        case "BOOL" | "NULL":
            return 1
        case "M":
            return 3 + len(content) + item_size(content)
        case "L":
            return 3 + len(content) + sum(map(_value_size, content))
        case "B":
            return _binary_size(content)
        case "SS":
            return sum(map(_text_size, content))
        case "NS":
            return sum(map(_number_size, content))
        case "BS":
            return sum(map(_binary_size, content))
    raise ValueError(type_)


def _text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _binary_size(base64: str) -> int:
    return len(base64) * 3 // 4 - base64[-2:].count("=")


def _number_size(text: str) -> int:
    digits = text.lower().partition("e")[0].replace(".", "").strip("+-0")
    return 1 + (len(digits) + 1) // 2 + text.startswith("-") if digits else 1
