"""torch's sparse tensors, in the COO, CSR and CSC layouts."""

import torch

from rules.backends.arrays import Array
from rules.backends.coordinates import Coordinates


def coordinates(x: Array) -> Coordinates | None:
    if x.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc) or x.dense_dim():
        return None
    shape, layout = tuple(x.shape), x.layout
    if layout is torch.sparse_coo:
        indices = (x := x.coalesce()).indices()

        def refill(values: Array) -> Array:
            return torch.sparse_coo_tensor(
                indices, values, shape, is_coalesced=True, check_invariants=False
            )

        return Coordinates(x.values(), indices[0], indices[1], shape, refill)
    by_rows = layout is torch.sparse_csr
    starts, minor = (
        (x.crow_indices(), x.col_indices()) if by_rows else (x.ccol_indices(), x.row_indices())
    )
    major = torch.repeat_interleave(starts.diff())

    def compressed(values: Array) -> Array:
        return torch.sparse_compressed_tensor(
            starts, minor, values, shape, layout=layout, check_invariants=False
        )

    rows, columns = (major, minor) if by_rows else (minor, major)
    return Coordinates(x.values(), rows, columns, shape, compressed)
