"""Seeded items and expressions over a few names and values, so that tests often hit and often just miss."""

import random
from base64 import b64decode, b64encode
from decimal import Decimal


def binary(*bytes_):
    return b64encode(bytes(bytes_)).decode()


TEXTS = ["a", "ab", "abc", "b", "B", "it's", "é", "\uffee", "𝄞", "a𝄞", "10", "9"]
NUMBERS = ["0", "1", "2", "3", "-1", "10", "9", "1.5", "-0.25", "1" * 36 + ".5", "1" * 36 + ".6"]
BINARIES = [binary(0), binary(1), binary(1, 2), binary(1, 2, 3), binary(2, 3), binary(127), binary(200), binary(255, 0)]
POOLS = {"S": TEXTS, "N": NUMBERS, "B": BINARIES}
TYPES = ("S", "N", "B", "BOOL", "NULL", "SS", "NS", "BS", "L", "M")
SCALARS = ("S", "N", "B")
SETS = ("SS", "NS", "BS")

# Each attribute usually has the type beside it, and sometimes any other.
ATTRIBUTES = {
    "s": "S",
    "n": "N",
    "n2": "N",
    "b": "B",
    "t": "BOOL",
    "ss": "SS",
    "ns": "NS",
    "bs": "BS",
    "l": "L",
    "m": "M",
}
PATHS = {
    **{(name,): type_ for name, type_ in ATTRIBUTES.items()},
    ("m", "s"): "S",
    ("m", "n"): "N",
    ("m", "l"): "L",
    ("m", "ss"): "SS",
    ("m", "m", "n"): "N",
    ("m", "l", 0): "S",
    ("l", 0): "S",
    ("l", 1): "N",
    ("l", 2): "M",
    ("l", 2, "s"): "S",
    ("l", 2, "n"): "N",
    ("l", 7): "S",
    ("absent",): "S",
}
COMPARATORS = ("=", "<>", "<", "<=", ">", ">=")
LEGACY_COMPARISONS = (
    *("EQ", "NE", "LT", "LE", "GT", "GE", "BETWEEN", "IN"),
    *("BEGINS_WITH", "CONTAINS", "NOT_CONTAINS", "NULL", "NOT_NULL"),
)


def apart(one, other):
    return one[: len(other)] != other[: len(one)]


class Generator(random.Random):
    """`avoid` names the corners that the backend in use gets wrong."""

    def __init__(self, seed, avoid=()):
        super().__init__(seed)
        self.avoid = avoid
        self.names, self.values = {}, {}

    def chance(self, share):
        return self.random() < share

    def mostly(self, type_, types=TYPES):
        return type_ if type_ in types and self.chance(0.85) else self.choice(types)

    def pool(self, type_):
        unwanted = {
            *(("𝄞", "a𝄞") if "astral text" in self.avoid else ()),
            *(NUMBERS[-2:] if "long numbers" in self.avoid else ()),
            *(BINARIES[-2:] if "high bytes" in self.avoid else ()),
        }
        return [text for text in POOLS[type_] if text not in unwanted]

    def value(self, type_, depth=0):
        if type_ in SCALARS:
            return {type_: self.choice(self.pool(type_))}
        if type_ in SETS:
            return {type_: self.sample(self.pool(type_[0])[:4], self.randint(1, 3))}
        if type_ in ("BOOL", "NULL"):
            return {type_: type_ == "NULL" or "false" in self.avoid or self.chance(0.5)}
        if type_ == "L":
            types = ("S", "N", "M", "B")[: self.randint(0, 4) if depth < 2 else 1]
            return {"L": [self.value(self.mostly(element), depth + 1) for element in types]}
        members = ("s", "n", "l", "ss", "m") if depth < 2 else ("s", "n")
        return {"M": self.attributes(members, depth + 1) if depth < 4 else {}}

    def attributes(self, names=ATTRIBUTES, depth=0):
        return {name: self.value(self.mostly(ATTRIBUTES[name]), depth) for name in names if self.chance(0.85)}

    def bounds(self, type_):
        key = {"S": str, "N": Decimal, "B": b64decode}[type_]
        return [{type_: text} for text in sorted(self.choices(self.pool(type_), k=2), key=key)]

    def paths(self, most):
        """Paths of which none holds another."""
        chosen = []
        for path in self.sample(list(PATHS), self.randint(1, most)):
            if all(apart(path, other) for other in chosen):
                chosen.append(path)
        return chosen

    # Text

    def word(self, keyword):
        return self.choice((keyword, keyword, keyword.lower()))

    def name(self, name):
        if self.chance(0.7):
            return name
        self.names[f"#{name}"] = name
        return f"#{name}"

    def path(self, path):
        steps = (f"[{step}]" if isinstance(step, int) else f".{self.name(step)}" for step in path)
        return "".join(steps)[1:]

    def operand(self, value, respell=True):
        if "N" in value and respell and self.chance(0.3):
            value = {"N": value["N"] + ("0" if "." in value["N"] else self.choice((".0", "0e-1")))}
        placeholder = f":v{len(self.values)}"
        self.values[placeholder] = value
        return placeholder

    def take(self, **params):
        """The parameters, with the placeholders used since the last time."""
        sections = {"ExpressionAttributeNames": self.names, "ExpressionAttributeValues": self.values}
        self.names, self.values = {}, {}
        return params | {name: section for name, section in sections.items() if section}

    def condition(self, depth=2):
        if depth == 0 or self.chance(0.4):
            return self.test()
        if self.chance(0.2):
            return f"{self.word('NOT')} ({self.test()} {self.word('OR')} {self.condition(depth - 1)})"
        left, right = self.condition(depth - 1), self.condition(depth - 1)
        text = f"{left} {self.word(self.choice(('AND', 'OR')))} {right}"
        return f"({text})" if depth < 2 and self.chance(0.5) else text

    def test(self):
        steps, type_ = self.choice(list(PATHS.items()))
        forms = [form for form in self.TESTS if form not in self.avoid]
        text = getattr(self, self.choice(forms).replace(" ", "_"))(self.path(steps), steps, type_)
        return f"{self.word('NOT')} {text}" if self.chance(0.15) else text

    TESTS = (
        "equality",
        "ordering",
        "two paths",
        "between",
        "among",
        "exists",
        "has type",
        "begins",
        "contains",
        "size",
    )

    def comparable(self, type_):
        types = TYPES[:-2] if "document equality" in self.avoid else TYPES
        return self.operand(self.value(self.mostly(type_, types)))

    def equality(self, path, steps, type_):
        return f"{path} {self.choice(('=', '<>'))} {self.comparable(type_)}"

    def ordering(self, path, steps, type_):
        sides = self.sample((path, self.operand(self.value(self.mostly(type_, SCALARS)))), 2)
        return f" {self.choice(COMPARATORS[2:])} ".join(sides)

    def two_paths(self, path, steps, type_):
        other = self.choice([other for other in PATHS if other != steps and PATHS[other] in (type_, "N")])
        return f"{path} {self.choice(COMPARATORS)} {self.path(other)}"

    def between(self, path, steps, type_):
        low, high = map(self.operand, self.bounds(self.mostly(type_, SCALARS)))
        return f"{path} {self.word('BETWEEN')} {low} {self.word('AND')} {high}"

    def among(self, path, steps, type_):
        return f"{path} {self.word('IN')} ({', '.join(self.comparable(type_) for _ in range(self.randint(1, 4)))})"

    def exists(self, path, steps, type_):
        return f"{self.choice(('attribute_exists', 'attribute_not_exists'))}({path})"

    def has_type(self, path, steps, type_):
        return f"attribute_type({path}, {self.operand({'S': self.mostly(type_)})})"

    def begins(self, path, steps, type_):
        return f"begins_with({path}, {self.operand(self.value(self.mostly(type_, ('S', 'B'))))})"

    def contains(self, path, steps, type_):
        types = ("S", "N") if "binary parts" in self.avoid else SCALARS
        part = self.operand(self.value(self.mostly(type_[0], types)), "respelt members" not in self.avoid)
        return f"contains({path}, {part})"

    def size(self, path, steps, type_):
        return f"size({path}) {self.choice(COMPARATORS)} {self.operand({'N': str(self.randint(1, 3))})}"

    def projection(self):
        return ", ".join(map(self.path, self.paths(5)))

    def actions(self):
        """(clause, path) pairs."""
        actions = []
        for steps in self.paths(4):
            if "shifting lists" in self.avoid and steps[0] == "l" and any(path[0] == "l" for _, path in actions):
                continue
            type_ = PATHS[steps]
            clauses = ["SET", "SET", "REMOVE"] + ["ADD"] * (type_ == "N") + ["ADD", "DELETE"] * (type_ in SETS)
            actions.append((self.choice(clauses), steps))
        return actions

    def update(self):
        clauses = {}
        for clause, steps in self.actions():
            text = self.path(steps)
            if clause == "SET":
                text += f" = {self.source(steps)}"
            elif clause != "REMOVE":
                text += f" {self.operand(self.value(PATHS[steps]))}"
            clauses.setdefault(clause, []).append(text)
        return " ".join(f"{self.word(clause)} {', '.join(texts)}" for clause, texts in clauses.items())

    def source(self, target):
        type_ = PATHS[target]

        def term():
            if self.chance(0.4):
                return self.operand(self.value(type_))
            own = self.chance(0.6) or (type_ in ("L", "M") and "copied documents" in self.avoid)
            path = self.path(target if own else self.choice([path for path in PATHS if PATHS[path] == type_]))
            if self.chance(0.5):
                return path
            return f"if_not_exists({path}, {self.operand(self.value(type_))})"

        if type_ == "N" and self.chance(0.7):
            return f"{term()} {self.choice('+-')} {term()}"
        return f"list_append({term()}, {term()})" if type_ == "L" and self.chance(0.7) else term()

    # The legacy parameters

    def comparison(self, type_, operators=LEGACY_COMPARISONS):
        operator = self.choice([operator for operator in operators if operator not in self.avoid])
        if operator == "BETWEEN" and type_ == "B" and "legacy binary" in self.avoid:
            operator = "GE"
        if operator == "BETWEEN":
            operands = self.bounds(type_ if type_ in SCALARS else "N")
        else:
            types = {"EQ": SCALARS + SETS, "NE": SCALARS + SETS, "BEGINS_WITH": ("S", "B")}.get(operator, SCALARS)
            type_ = type_ if type_ in types else self.choice(types)
            operands = [self.value(type_) for _ in range({"NULL": 0, "NOT_NULL": 0, "IN": 3}.get(operator, 1))]
        listed = operands or "bare NULL" in self.avoid
        return {"ComparisonOperator": operator} | ({"AttributeValueList": operands} if listed else {})

    def legacy_condition(self, parameter):
        tests = {name: self.comparison(ATTRIBUTES[name]) for name in self.sample(list(ATTRIBUTES), self.randint(1, 3))}
        if parameter == "Expected" and self.chance(0.5):
            name = self.choice(list(tests))
            tests[name] = self.choice(({"Exists": False}, {"Value": self.value("S")}))
        operators = ("AND",) if f"OR in {parameter}" in self.avoid else ("AND", "OR", "OR")
        return {parameter: tests} | ({"ConditionalOperator": self.choice(operators)} if len(tests) > 1 else {})

    def legacy_update(self):
        changes = {}
        addable = ("N", *SETS) if "legacy list add" in self.avoid else ("N", "L", *SETS)
        for name in self.sample(list(ATTRIBUTES), self.randint(1, 3)):
            type_ = ATTRIBUTES[name]
            value = {"Value": self.value(type_)}
            options = [value, {"Action": "PUT", **value}, {"Action": "DELETE"}]
            options += [{"Action": "ADD", **value}] * 2 * (type_ in addable)
            options += [{"Action": "DELETE", **value}] * 2 * (type_ in SETS)
            changes[name] = self.choice(options)
        return {"AttributeUpdates": changes}
