"""Prints schemas from the real pydantic: of each type alone, and of seeded compositions of them. Each comes with a value
that pydantic accepts. The types and the values are model-written."""

import datetime
import decimal
import enum
import ipaddress
import itertools
import json
import pathlib
import random
import uuid
from typing import Annotated, Any, Literal, NamedTuple, Optional, Union

import pydantic as p
from typing_extensions import TypedDict

UUID = "3f2b8c1e-5d4a-4b6f-9a7e-1c2d3e4f5a6b"
Colour = enum.Enum("Colour", {"RED": "red", "GREEN": "grün"})
Level = enum.IntEnum("Level", {"LOW": 1, "HIGH": 2})
Point = NamedTuple("Point", [("x", int), ("y", float)])
Options = TypedDict("Options", {"fast": bool, "name": str}, total=False)

TYPES = [
    (str, "é\n"),
    (p.constr(min_length=2, max_length=9), "Ada"),
    (Annotated[str, p.Field(pattern=r"^[A-Z]{2}-\d+$", description="A code", examples=["NO-1"])], "NO-47"),
    (int, -7),
    (p.PositiveInt, 1),
    (p.conint(ge=0, lt=100, multiple_of=5), 95),
    (float, 1.5),
    (p.confloat(gt=0, le=1), 1),
    (bool, False),
    (None, None),
    (Any, [1]),
    (bytes, "abc"),
    (decimal.Decimal, "12.50"),
    (p.condecimal(max_digits=5, decimal_places=2), "123.45"),
    (datetime.date, "2024-02-29"),
    (datetime.datetime, "2024-02-29T12:30:00Z"),
    (datetime.time, "12:30:00Z"),
    (datetime.timedelta, "P3DT4H"),
    (uuid.UUID, UUID),
    (p.UUID4, UUID),
    (pathlib.Path, "/tmp/a b"),
    (ipaddress.IPv4Address, "10.0.0.1"),
    (p.IPvAnyAddress, "2001:db8::1"),
    (ipaddress.IPv4Network, "10.0.0.0/8"),
    (p.HttpUrl, "https://example.com/a"),
    (p.AnyUrl, "ftp://example.com/"),
    (p.EmailStr, "ada@example.com"),
    (p.SecretStr, "hush"),
    (p.Base64Str, "YWJj"),
    (p.ByteSize, "12MB"),
    (p.JsonValue, {"a": [1]}),
    (Literal["a"], "a"),
    (Literal["a", 2, True], 2),
    (Colour, "grün"),
    (Level, 2),
    (Point, [1, 2.5]),
    (Options, {"name": "a"}),
    (set[Colour], ["red"]),
    (set[str], ["a", "b"]),
    (dict[Colour, int], {"red": 1}),
    (dict[p.constr(pattern="^x-"), int], {"x-a": 1}),
    (dict[int, str], {"1": "a"}),
    (p.conlist(int, min_length=1, max_length=3), [1, 2]),
]

numbers = itertools.count()


def model(config=None, **fields):
    return p.create_model(f"Model{next(numbers)}", __config__=config, **fields)


def tagged(a, x, b, y):
    options = Union[model(kind=(Literal["a"], ...), a=(a, ...)), model(kind=(Literal["b"], ...), b=(b, ...))]
    return Annotated[options, p.Field(discriminator="kind")], {"kind": "b", "b": y}


def tree(a, x, b, y):
    class Tree(p.BaseModel):
        leaf: a
        children: list["Tree"] = []

    return Tree, {"leaf": x, "children": [{"leaf": x}]}


# Each takes two types with their values, and makes another.
CONTAINERS = [
    lambda a, x, b, y: (list[a], [x, x]),
    lambda a, x, b, y: (Optional[a], x),
    lambda a, x, b, y: (dict[str, a], {"key": x}),
    lambda a, x, b, y: (tuple[a, b], [x, y]),
    lambda a, x, b, y: (Union[a, b], y),
    lambda a, x, b, y: (model({"extra": "forbid"}, a=(a, ...), b=(Optional[b], None)), {"a": x, "b": y}),
    tagged,
    tree,
]


def compose(chance, depth):
    if depth == 0:
        return chance.choice(TYPES)
    return chance.choice(CONTAINERS)(*compose(chance, depth - 1), *compose(chance, chance.randrange(depth)))


def case(seed):
    chance = random.Random(seed)
    kind, value = TYPES[seed] if seed < len(TYPES) else compose(chance, chance.randint(1, 2))
    reply = model(value=(kind, ...))
    reply.model_validate_json(json.dumps({"value": value}))
    return {"schema": reply.model_json_schema(), "value": {"value": value}}


print(json.dumps([case(seed) for seed in range(100)]))
