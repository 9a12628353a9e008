"""Seeded statements, from the generator of expressions with PartiQL's spelling."""

import re
from contextlib import suppress

from tests.dynamo.expressions.generate import PATHS, SETS, Generator


def literal(value):
    ((type_, content),) = value.items()
    match type_:
        case "S":
            return "'" + content.replace("'", "''") + "'"
        case "N" | "BOOL":
            return str(content)
        case "NULL":
            return "NULL"
        case "SS" | "NS":
            return f"<<{', '.join(literal({type_[0]: member}) for member in content)}>>"
        case "L":
            return f"[{', '.join(map(literal, content))}]"
        case "M":
            return "{" + ", ".join(f"'{name}': {literal(member)}" for name, member in content.items()) + "}"
    raise TypeError("binary has no literal")


class Statements(Generator):
    TESTS = (*Generator.TESTS, "state")

    def name(self, name):
        return self.choice((name, f'"{name}"'))

    def operand(self, value, respell=True):
        if self.chance(0.5):
            with suppress(TypeError):
                return literal(value)
        return self.parameter(value)

    def parameter(self, value):
        """A mark that `entry` turns into a question mark."""
        self.values[mark := f"@{len(self.values)}@"] = value
        return mark

    def entry(self, text):
        parameters = [self.values[mark] for mark in re.findall(r"@\d+@", text)]
        self.values = {}
        return {"Statement": re.sub(r"@\d+@", "?", text)} | ({"Parameters": parameters} if parameters else {})

    def comparable(self, type_):
        value = self.value(self.mostly(type_))
        holds_set = re.search(r"'[SN]S'", str(value))
        return self.parameter(value) if holds_set and "set literals in WHERE" in self.avoid else self.operand(value)

    def among(self, path, steps, type_):
        options = ", ".join(self.comparable(type_) for _ in range(self.randint(1, 4)))
        return f"{path} {self.choice(('IN', 'NOT IN'))} {self.choice(('[{}]', '({})')).format(options)}"

    def state(self, path, steps, type_):
        state = self.choice(("MISSING", "NULL", "STRING", "DECIMAL", "BOOL", "BLOB", "LIST", "STRUCT", "BAG"))
        return f"{path} {self.choice(('IS', 'IS NOT'))} {self.word(state)}"

    def key_tests(self):
        """Tests of the partition key `h` and the sort key `r`."""

        def partition():
            return self.operand({"S": self.choice("abc")})

        def sort_tests():
            comparators = self.choices(("=", "<>", "<", "<=", ">", ">="), k=self.randint(0, 2))
            return "".join(f" AND r {comparator} {self.operand(self.value('N'))}" for comparator in comparators)

        between = "r BETWEEN {} AND {}".format(*map(self.operand, self.bounds("N")))
        return self.choice(
            (
                f"h = {partition()}{sort_tests()}",
                f"{between} AND h = {partition()}",
                f"h IN [{partition()}, {partition()}]{sort_tests()}",
                f"((h = {partition()}{sort_tests()}) OR (h = {partition()}{sort_tests()}))",
                between,
            )
        )

    def further(self, share, choice):
        if not self.chance(share):
            return ""
        return f" AND ({self.test()} OR {self.condition(1)})" if choice else f" AND {self.test()}"

    def select(self, source):
        columns = self.projection() if self.chance(0.3) else "*"
        rest = self.further(0.6, choice=self.chance(0.6))
        return self.entry(f"{self.word('SELECT')} {columns} FROM {source} WHERE {self.key_tests()}{rest}")

    def change(self, clause, steps):
        path = self.path(steps)
        if clause == "REMOVE":
            return f"REMOVE {path}"
        operand = self.operand(self.value(PATHS[steps]))
        if clause != "SET":
            function = f"set_{clause.lower()}"
            operand = f"{function}({path}, {operand})" if PATHS[steps] in SETS else f"{path} + {operand}"
        return f"SET {path} = {operand}"

    def write(self, table):
        where = f"WHERE pk = {self.operand({'S': 'key'})}" + self.further(0.4, choice="OR in writes" not in self.avoid)
        if self.chance(0.15):
            members = {"pk": {"S": "key"}, **self.attributes()}
            pairs = ", ".join(f"'{name}': {self.operand(value)}" for name, value in members.items())
            return self.entry(f"INSERT INTO {table} VALUE {{{pairs}}}")
        if self.chance(0.2):
            return self.entry(f"DELETE FROM {table} {where}{self.choice(('', ' RETURNING ALL OLD *'))}")
        changes = " ".join(self.change(*action) for action in self.actions())
        return self.entry(f"UPDATE {table} {changes} {where}{self.choice(('', ' RETURNING ALL NEW *'))}")
