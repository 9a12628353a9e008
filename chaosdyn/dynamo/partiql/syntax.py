"""The grammar of DynamoDB's PartiQL."""

import re
from typing import Any, NamedTuple

from chaosdyn.dynamo.expressions.grammar import Language
from chaosdyn.dynamo.expressions.tree import Node, joined, node
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.partiql import tokens
from chaosdyn.dynamo.unmodelled import Unmodelled

_RESOURCE_NAME = re.compile(r"[\w.-]{1,255}", re.ASCII)
_RETURNING = re.compile(r"(ALL|MODIFIED) (OLD|NEW)", re.IGNORECASE)
_SET_FUNCTIONS = {"set_add": "add", "set_delete": "delete"}

# What `IS` can ask about, besides MISSING.
_TYPES = {
    "NULL": ("NULL",),
    "BLOB": ("B",),
    "LIST": ("L",),
    "BAG": ("SS", "NS", "BS"),
    **dict.fromkeys(("BOOL", "BOOLEAN"), ("BOOL",)),
    **dict.fromkeys(("STRUCT", "TUPLE"), ("M",)),
    **dict.fromkeys(("STRING", "CHAR", "CHARACTER", "VARCHAR"), ("S",)),
    **dict.fromkeys(("DECIMAL", "NUMERIC", "INT", "INTEGER", "SMALLINT", "BIGINT", "FLOAT", "REAL"), ("N",)),
}


class Head(NamedTuple):
    kind: Kind  # a SELECT is a Scan until `translate` has seen the table's keys
    table: str
    index_name: str | None


class Statement(NamedTuple):
    head: Head
    where: Node | None = None
    body: Node | None = None  # a SELECT's columns, an INSERT's item or an UPDATE's changes
    order: tuple[tuple[str, bool], ...] = ()  # attributes, each with whether it ascends


class PartiQL(Language):
    """Its trees hold literals and parameters where an expression has placeholders: `literals` names their nodes."""

    rules = rf"""
    ?statement: (select | insert | update | delete | exists) ";"?
    select: "SELECT"i columns "FROM"i resource ["." resource] ["WHERE"i any_of] [order]
    columns: "*" | path ("," path)*
    order: "ORDER"i "BY"i ordering ("," ordering)*
    ordering: name "ASC"i? | name "DESC"i -> descending
    exists: "EXISTS"i "(" select ")"
    insert: "INSERT"i "INTO"i resource NAME value
    delete: "DELETE"i "FROM"i resource "WHERE"i any_of returning?
    update: "UPDATE"i resource changes "WHERE"i any_of returning?
    changes: ("SET"i assign ("," assign)* | "REMOVE"i remove ("," remove)*)+
    assign: path "=" sum
    remove: path
    returning: "RETURNING"i NAME NAME "*"

    special: sum "IN"i options -> member
           | sum "NOT"i "IN"i options -> not_member
           | sum "NOT"i "BETWEEN"i sum "AND"i sum -> not_between
           | sum "IS"i state -> has_state
           | sum "IS"i "NOT"i state -> lacks_state
    ?options: value | "(" value ("," value)* ")" -> list_literal
    !?state: "MISSING"i | "NULL"i | NAME
    %extend comparator: "!="

    ?value: PARAMETER -> parameter
          | string -> string_literal
          | [sign] NUMBER -> number_literal
          | "TRUE"i -> true_literal
          | "FALSE"i -> false_literal
          | "NULL"i -> null_literal
          | "[" (value ("," value)*)? "]" -> list_literal
          | "{{" (value ":" value ("," value ":" value)*)? "}}" -> map_literal
          | "<<" value ("," value)* ">>" -> set_literal

    path: name ("." name | "[" position "]" | "[" string "]")*
    resource: name
    name: NAME | QUOTED_NAME -> unquoted
    string: STRING -> unquoted
    position: NUMBER

    PARAMETER: "?"
    NAME: /[A-Za-z_]\w*/
    QUOTED_NAME: /{tokens.QUOTED_NAME}/
    STRING: /{tokens.STRING}/
    NUMBER: /{tokens.NUMBER}/
    %ignore /{tokens.COMMENT}/
    """
    starts = ("statement",)
    max_bytes = 8192
    too_long = "statement_too_long"
    unparsed = "unparsed_statement"

    def select(self, parts: list[Any]) -> Statement:
        columns, table, index_name, where, order = parts
        return Statement(Head(Kind.SCAN, table, index_name), where, columns, order or ())

    def columns(self, paths: list[Node]) -> Node | None:
        return node("columns", *paths) if paths else None

    def order(self, orderings: list[tuple[str, bool]]) -> tuple[tuple[str, bool], ...]:
        return tuple(orderings)

    def ordering(self, parts: list[str]) -> tuple[str, bool]:
        return parts[0], True

    def descending(self, parts: list[str]) -> tuple[str, bool]:
        return parts[0], False

    def exists(self, parts: list[Statement]) -> Statement:
        (select,) = parts
        self._expect(select.head.index_name is None and not select.order)
        return Statement(select.head._replace(kind=Kind.CHECK), select.where, select.body)

    def insert(self, parts: list[Any]) -> Statement:
        table, keyword, item = parts
        self._expect(keyword.upper() == "VALUE")  # not made a keyword, as attributes are often called so
        return Statement(Head(Kind.PUT, table, None), body=item)

    def delete(self, parts: list[Any]) -> Statement:
        return Statement(Head(Kind.DELETE, parts[0], None), parts[1])

    def update(self, parts: list[Any]) -> Statement:
        return Statement(Head(Kind.UPDATE, parts[0], None), parts[2], parts[1])

    def changes(self, actions: list[Node]) -> Node:
        return node("update", *actions)

    def assign(self, parts: list[Node]) -> Node:
        target, source = parts
        if source.op not in _SET_FUNCTIONS:
            return node("set", target, source)
        self._expect(source.args[0] == target)
        return node(_SET_FUNCTIONS[source.op], *source.args)

    def remove(self, parts: list[Node]) -> Node:
        return node("remove", *parts)

    def returning(self, words: list[str]) -> None:
        self._expect(_RETURNING.fullmatch(" ".join(words)))

    def call(self, parts: list[Any]) -> Node:
        name, *arguments = parts
        if name.lower() in _SET_FUNCTIONS and len(arguments) == 2:
            return node(name.lower(), *arguments)
        return super().call([name.lower(), *arguments])

    def member(self, parts: list[Node]) -> Node:
        subject, options = parts
        return node("contains", options, subject)

    def not_member(self, parts: list[Node]) -> Node:
        return node("not", self.member(parts))

    def not_between(self, parts: list[Node]) -> Node:
        return node("not", self.between(parts))

    def has_state(self, parts: list[Any]) -> Node:
        subject, state = parts[0], parts[1].upper()
        self._expect(subject.op == "path" and (state == "MISSING" or state in _TYPES))
        tests = [node("attribute_type", subject, node("scalar", "S", type_)) for type_ in _TYPES.get(state, ())]
        if state in ("MISSING", "NULL"):  # in PartiQL, what is missing is also null
            tests.append(node("attribute_not_exists", subject))
        return joined("or", tests)

    def lacks_state(self, parts: list[Any]) -> Node:
        return node("not", self.has_state(parts))

    def parameter(self, parts: list[Any]) -> Node:
        return node("?", parts[0].start_pos)

    def string_literal(self, parts: list[str]) -> Node:
        return node("scalar", "S", parts[0])

    def number_literal(self, parts: list[str]) -> Node:
        sign, digits = parts
        return node("scalar", "N", f"-{digits}" if sign == "-" else str(digits))

    def true_literal(self, _: object) -> Node:
        return node("scalar", "BOOL", True)

    def false_literal(self, _: object) -> Node:
        return node("scalar", "BOOL", False)

    def null_literal(self, _: object) -> Node:
        return node("scalar", "NULL", True)

    def list_literal(self, elements: list[Node]) -> Node:
        return node("list", *elements)

    def map_literal(self, names_and_values: list[Node]) -> Node:
        return node("map", *names_and_values)

    def set_literal(self, members: list[Node]) -> Node:
        return node("bag", *members)

    def resource(self, parts: list[str]) -> str:
        self._expect(_RESOURCE_NAME.fullmatch(parts[0]))
        return parts[0]

    def unquoted(self, parts: list[str]) -> str:
        return tokens.unquote(parts[0])

    def _expect(self, holds: object) -> None:
        if not holds:
            raise Unmodelled(self.unparsed)
