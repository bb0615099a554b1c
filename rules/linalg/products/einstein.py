"""Einstein summation, as a chain of contractions of two operands."""

import collections
import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

from rules import base
from rules._internal import LIBRARY, NoRuleError, describe, integers, library_of, routines, shape_of
from rules.authoring import Array, Numeric, as_array, composite, untraced
from rules.linalg.products.contractions import contract
from rules.linalg.products.diagonals import diagonal

Term = list[Any]
"""A label for each axis. The axes under an ellipsis are negative numbers, counted from its end."""


def _letters(text: str) -> Term:
    term = text.replace("...", "\0")
    if not set(term) <= {*string.ascii_letters, "\0"}:
        raise ValueError(f"einsum: a subscript must be a letter or '...', unlike those in {text!r}")
    return [... if letter == "\0" else letter for letter in term]


def _numbers(sublist: Any) -> Term:
    if not isinstance(sublist, (tuple, list)):
        raise TypeError(f"einsum: expected a list of subscripts, not {describe(sublist)}")
    term = [i if i is ... else integers("einsum", "a subscript", [i])[0] for i in sublist]
    if any(i is not ... and i < 0 for i in term):
        raise ValueError(f"einsum: a subscript must not be negative: {sublist}")
    return term


def _read(arguments: Sequence[Any]) -> tuple[Sequence[Any], list[Term], Term | None]:
    """The operands, their terms, and the result's term if one is given."""
    if not isinstance(arguments[0], str):
        end = len(arguments) // 2 * 2
        result = _numbers(arguments[-1]) if end < len(arguments) else None
        return arguments[:end:2], [_numbers(term) for term in arguments[1::2]], result
    inputs, arrow, output = arguments[0].replace(" ", "").partition("->")
    terms = [_letters(term) for term in inputs.split(",")]
    if len(terms) != len(arguments) - 1:
        raise ValueError(f"einsum: {arguments[0]!r} does not have {len(arguments) - 1} operands")
    return arguments[1:], terms, _letters(output) if arrow else None


def _expanded(term: Term, ndim: int) -> Term:
    """The term with its ellipsis spelled out."""
    hidden = ndim - len(term) + 1
    if term.count(...) == 1 and hidden >= 0:
        at = term.index(...)
        return [*term[:at], *range(-hidden, 0), *term[at + 1 :]]
    if ... in term or hidden != 1:
        raise ValueError(f"einsum: the subscripts {term} do not fit {ndim} dimensions")
    return term


def _result_term(given: Term | None, terms: list[Term]) -> Term:
    """By default, the ellipsis and then the labels that appear once, in order."""
    counts = collections.Counter(itertools.chain(*terms))
    hidden = [i for i in counts if isinstance(i, int) and i < 0]
    if given is None:
        given = [..., *sorted(i for i, n in counts.items() if n == 1 and i not in hidden)]
    result = _expanded(given, len(given) - 1 + len(hidden)) if ... in given else given
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise ValueError(f"einsum: the result's subscripts {given} repeat, or are in no operand")
    return result


def _lengths(operands: Sequence[Any], terms: list[Term]) -> dict[Any, int]:
    size: dict[Any, int] = {}
    for x, term in zip(operands, terms):
        own: dict[Any, int] = {}
        for i, n in zip(term, shape_of(x)):
            # An axis of length 1 broadcasts against other operands, but not against its own.
            if own.setdefault(i, n) != n or (n != 1 and size.get(i, 1) not in (1, n)):
                label = "'...'" if isinstance(i, int) and i < 0 else repr(i)
                raise ValueError(f"einsum: the axes labelled {label} have different lengths")
            size[i] = size.get(i, 1) if n == 1 else n
    return size


def _distinct(x: Array, term: Term, size: dict[Any, int]) -> tuple[Array, Term]:
    """The operand without the axes that broadcast, and on its diagonal where a label repeats."""
    if single := [a for a, i in enumerate(term) if x.shape[a] != size[i]]:
        x, term = base.squeeze(x, single), [i for a, i in enumerate(term) if a not in single]
    while repeated := [i for i in term if term.count(i) > 1]:
        pair = [a for a, i in enumerate(term) if i == repeated[0]][:2]
        x = diagonal(base.moveaxis(x, pair, (-2, -1)))
        term = [*[i for a, i in enumerate(term) if a not in pair], repeated[0]]
    return x, term


def _summed(x: Array, term: Term, needed: set[Any]) -> tuple[Array, Term]:
    if axes := tuple(a for a, i in enumerate(term) if i not in needed):
        x = base.sum(x, axis=axes, dtype=x.dtype)
    return x, [i for i in term if i in needed]


def _next_pair(terms: list[Term], result: Term, size: dict[Any, int]) -> tuple[int, int, Term]:
    """The positions of the two terms whose contraction frees the most memory, and the new term.

    Outer products are left until last.
    """
    counts = collections.Counter(itertools.chain(result, *terms))

    def merged(a: Term, b: Term) -> Term:
        shared = [i for i in a if i in b]
        return [*[i for i in shared if counts[i] > 2], *[i for i in a + b if i not in shared]]

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (terms[k] for k in pair)
        after, *before = (math.prod(size[i] for i in term) for term in (merged(a, b), a, b))
        return set(a).isdisjoint(b), after - sum(before)

    j, k = min(itertools.combinations(range(len(terms)), 2), key=cost)
    return j, k, merged(terms[j], terms[k]) if len(terms) > 2 else result


def _in_one_dtype(operands: Sequence[Any]) -> list[Any]:
    """The operands in their common dtype, so that no partial sum is taken in a narrower one."""
    values = untraced(operands)
    for x in values:
        if not (LIBRARY[type(x)] or isinstance(x, (int, float, complex))):
            raise NoRuleError(f"einsum: an operand must be a dense array, not {describe(x)}")
    library, dtype = library_of(*values), routines.result_type(*values)
    return [
        base.astype(x, dtype) if library_of(v) == library and as_array(v).dtype != dtype else x
        for x, v in zip(operands, values)
    ]


@composite
def einsum(subscripts: Any, /, *operands: Numeric, optimize: Any = True) -> Array:
    """The sum of products that the subscripts describe, in either of NumPy's notations.

    Operands are contracted two at a time, in a greedy order, whatever `optimize` is. It is linear
    in each, and an operand's cotangent is the same sum with it and y_bar exchanged and the others
    conjugated.
    """
    given, terms, output = _read((subscripts, *operands))
    if not given:
        raise ValueError("einsum: there must be at least one operand")
    xs = _in_one_dtype(given)
    terms = [_expanded(term, len(shape_of(x))) for x, term in zip(xs, terms)]
    result, size = _result_term(output, terms), _lengths(xs, terms)
    factors = [_distinct(x, term, size) for x, term in zip(xs, terms)]
    counts = collections.Counter(itertools.chain(result, *[term for _, term in factors]))
    factors = [_summed(x, term, {i for i in term if counts[i] > 1}) for x, term in factors]
    number = {label: k for k, label in enumerate(size)}
    while len(factors) > 1:
        j, k, term = _next_pair([term for _, term in factors], result, size)
        (x2, second), (x1, first) = factors.pop(k), factors.pop(j)
        a, b, c = [tuple([number[i] for i in labels]) for labels in (first, second, term)]
        factors.append((contract(x1, x2, first=a, second=b, result=c), term))
    ((y, term),) = factors
    return y if term == result else base.permute_dims(y, [term.index(i) for i in result])
