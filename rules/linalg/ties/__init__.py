"""The derivatives of `eigh`, `eig` and `svd` at ties, which are values equal to rounding.

The textbook formulas divide by the gaps between values. At a tie the rules drop that quotient,
which is right for a loss that does not depend on the choice of vectors. This folder restores the
quotient for a loss that needs it, and gives NaN where it cannot. docs/repeated-values.md states
what a user may rely on.

The rules call these:

- `factors` rotates tied vectors slightly, before any derivative is taken;
- `guards` checks the quotients of each pullback, and `tangents` those of forward mode;
- `higher_orders` makes the derivatives of the rules themselves right or NaN.

`guards` asks `rounding` whether the values are well apart. Only if they are not does it go on to
`quotients`, which restores what was dropped, and `losses`, which recognizes the form of the loss.
`counting` reduces their flags.
"""
