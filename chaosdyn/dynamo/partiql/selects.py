"""A SELECT as a Get, a Query, several Queries or a Scan."""

from chaosdyn.dynamo.expressions.forms import Translation
from chaosdyn.dynamo.expressions.tree import Node
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.partiql.syntax import Statement
from chaosdyn.dynamo.partiql.where import Partition, Where, sort_range
from chaosdyn.dynamo.schema import KeySchema, Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Json

MAX_PARTITIONS = 50  # DynamoDB's limit for one statement

_RANGES = {"between": " AND #s BETWEEN :s0 AND :s1", "begins_with": " AND begins_with(#s, :s0)"}


def translate_select(
    statement: Statement, where: Where | None, values: Item, entry: Json, table: Table
) -> tuple[Kind, Json]:
    def read(params: Json, condition: Node | None) -> Translation:
        translation = Translation(params)
        translation.operands, translation.condition, translation.columns = values, condition, statement.body
        return translation

    common: Json = {"TableName": table.name}
    if entry.get("ConsistentRead") is True:
        common["ConsistentRead"] = True
    if (index_name := statement.head.index_name) is not None:
        common["IndexName"] = index_name
        keys = _index_keys(table, index_name)
    else:
        keys = table.keys
        if where and (key := where.key(keys, values)):
            return Kind.GET, read({**common, "Key": key}, where.tree if where.size > len(key) else None)
    if entry.get("Limit") is not None:
        common["Limit"] = entry["Limit"]

    partitions = where.partitions(*keys.attributes[0], values) if where else None
    if not where or partitions is None:
        if statement.order:
            raise Unmodelled("invalid_statement")
        return Kind.SCAN, read(common, statement.where)
    if not 0 < len(partitions) <= MAX_PARTITIONS:
        raise Unmodelled("invalid_statement")

    ascending, forward = _directions(statement.order, keys, len(partitions))
    if not forward:
        common["ScanIndexForward"] = False
    queries = []
    for partition in partitions if ascending is None else sorted(partitions, reverse=not ascending):
        key_condition, covered = _key_condition(partitions[partition], keys, values)
        exact = where.size == covered and not where.has_choices
        queries.append(read(common | key_condition, None if exact else where.tree))
    if len(queries) == 1:
        return Kind.QUERY, queries[0]
    common.pop("ScanIndexForward", None)
    scan = read(common, where.tree)
    scan.queries = tuple(queries)
    return Kind.SCAN, scan


def _index_keys(table: Table, index_name: str) -> KeySchema:
    if index_name not in table.indexes:
        raise Unmodelled("unknown_index")
    keys = table.indexes[index_name].keys
    if keys.hash_size > 1 or len(keys.attributes) > 2:
        raise Unmodelled("invalid_statement")  # PartiQL can't read an index with multi-attribute keys
    return keys


def _directions(order: tuple[tuple[str, bool], ...], keys: KeySchema, partitions: int) -> tuple[bool | None, bool]:
    """Whether the partitions ascend (None leaves them as written), and whether the items within each do."""
    if not order:
        return None, True
    names, (hash_name, *sort_name) = keys.names, keys.names
    ordered = tuple(name for name, _ in order)
    if ordered not in (names, (hash_name,)) and (partitions > 1 or ordered != tuple(sort_name)):
        raise Unmodelled("invalid_statement")
    return order[0][1], ordered == (hash_name,) or order[-1][1]


def _key_condition(partition: Partition, keys: KeySchema, values: Item) -> tuple[Json, int]:
    """A Query's parameters, and the number of the WHERE clause's terms that they stand for."""
    text, names, operands, covered = "#h = :h", {"#h": keys.attributes[0][0]}, {":h": partition.value}, 0
    if len(keys.attributes) > 1:
        term, covered = sort_range(partition.terms, *keys.attributes[1], values)
        if term:
            text += _RANGES.get(term.op) or f" AND #s {term.op} :s0"
            names["#s"] = term.attribute
            for number, placeholder in enumerate(term.placeholders):
                operands[f":s{number}"] = values[placeholder]
    params = {"KeyConditionExpression": text, "ExpressionAttributeNames": names, "ExpressionAttributeValues": operands}
    return params, 1 + covered
