"""The names under which pickles hold our functions and classes.

A pickle names an object by its `__module__` and its name. We set that module to a public package,
so that files can move without breaking what users have stored.
"""

import inspect
from types import ModuleType
from typing import Any

from rules.core.dispatch.helpers import is_ours
from rules.core.primitives.wrapping import _wrap_named
from rules.core.tracing.gradients import (
    _grad,
    _grad_with_aux,
    _jacobian,
    _value_and_grad,
    _value_and_grad_with_aux,
)
from rules.core.values.spaces import (
    _Declared,
    _Discrete,
    _NumberSpace,
    _register_space,
    _StructureSpace,
)
from rules.core.values.tangents import MissingTangent
from rules.core.values.trees import (
    Layout,
    NestingError,
    _MappingLayout,
    _ModuleLayout,
    _RecordLayout,
    _RegisteredLayout,
)
from rules.linalg.structures.algebra.operators import (
    DenseOperator,
    OperatorProduct,
    OperatorSum,
    ScaledOperator,
    dense_matvec,
    product_matvec,
    scaled_matvec,
    scaled_preconditioner,
    sum_matvec,
)
from rules.linalg.structures.augmented import AugmentedLU
from rules.linalg.structures.banded import BandedLU
from rules.linalg.structures.bordered import Bordered
from rules.linalg.structures.factorized import DenseLU
from rules.linalg.structures.fields.sparse_cholesky import SparseCholesky
from rules.linalg.structures.hermitian import Cholesky, Definite
from rules.linalg.structures.low_rank import Woodbury
from rules.linalg.structures.operators import HermitianOperator
from rules.linalg.structures.reordered import Reordered
from rules.linalg.structures.shifted_kronecker import Diagonalized
from rules.linalg.structures.sparse import PaddedSparse
from rules.linalg.structures.sparse_factors import SparseLU
from rules.translations import UncoveredError

PARTS: dict[str, list[Any]] = {
    "rules": [
        *(_wrap_named, _grad, _jacobian, _value_and_grad, _register_space),
        *(_grad_with_aux, _value_and_grad_with_aux),
        *(MissingTangent, NestingError, UncoveredError),
        *(_Declared, _Discrete, _NumberSpace, _StructureSpace),
        *(Layout, _MappingLayout, _ModuleLayout, _RecordLayout, _RegisteredLayout),
    ],
    "rules.linalg": [
        SparseCholesky,
        AugmentedLU,
        *(BandedLU, Bordered, Cholesky, Definite, DenseLU, HermitianOperator, SparseLU, Woodbury),
        *(PaddedSparse, Reordered),
        *(DenseOperator, OperatorProduct, OperatorSum, ScaledOperator),
        *(dense_matvec, product_matvec, scaled_matvec, scaled_preconditioner, sum_matvec),
        Diagonalized,
    ],
}
"""What is not exported, but is stored as part of something that is.

These names and their fields are a file format: to change one, add a step to `rules.migrate`.
"""


def claim(package: ModuleType) -> None:
    """Make `package` the module of its exports and of its `PARTS`."""
    parts = {part.__name__: part for part in PARTS.get(package.__name__, ())}
    vars(package).update(parts)
    for name in *package.__all__, *parts:
        value: Any = vars(package).get(name)
        if (inspect.isfunction(value) or inspect.isclass(value)) and is_ours(value):
            value.__module__ = package.__name__
