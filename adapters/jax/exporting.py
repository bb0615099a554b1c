"""Lets `jax.export` serialize a program that takes or returns our structures and named tuples."""

import dataclasses
import functools
import json
import numbers
from typing import Any

import jax

from rules import linalg
from rules.linalg.structures.structure import register_structures


def _encoded(cls: type, layout: Any) -> bytes:
    def plain(value: Any) -> int | float:
        if not isinstance(value, numbers.Real):
            raise TypeError(
                f"jax.export: this {cls.__name__} holds a {type(value).__name__}, which cannot be "
                "serialized. Build it inside the exported function, from arrays."
            )
        return int(value) if isinstance(value, numbers.Integral) else float(value)

    return json.dumps(layout, default=plain).encode()


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def register_serialization() -> None:
    register_structures()
    for name, cls in vars(linalg).items():
        stored = f"rules.linalg.{name}"
        if isinstance(cls, type) and issubclass(cls, tuple):
            jax.export.register_namedtuple_serialization(cls, serialized_name=stored)
        elif isinstance(cls, type) and dataclasses.is_dataclass(cls):
            jax.export.register_pytree_node_serialization(
                cls,
                serialized_name=stored,
                serialize_auxdata=functools.partial(_encoded, cls),
                deserialize_auxdata=lambda data: _as_tuples(json.loads(data)),
            )
