"""torch's sparse tensors as arguments of a user's primitive."""

import numpy as np
import pytest
import scipy.sparse

import rules
from rules import NoTangent, Thunk
from rules.testing import check_frule, check_rrule

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta|invariant)", "ignore:Sparse inv")

D = torch.tensor([[1.0, 0, 4], [2, 3, 0]], dtype=torch.float64)
X, V = D.new_tensor([1, -2, 0.5]), D.new_tensor([3, -1])


def uncoalesced(D):
    A = D.to_sparse()
    return torch.sparse_coo_tensor(A.indices().repeat(1, 2), A.values().repeat(2) / 2, D.shape)


LAYOUTS = [uncoalesced, torch.Tensor.to_sparse_csr, torch.Tensor.to_sparse_csc]
layouts = pytest.mark.parametrize("sparse", LAYOUTS)
hosts = pytest.mark.parametrize("host", [False, True])


def product(host=False, pack=lambda A_bar: A_bar):
    like = {"result_like": lambda A, x: rules.Like(A.shape[:1], x.dtype)} if host else {}

    @rules.primitive(host=host, **like)
    def product(A, x):
        assert scipy.sparse.issparse(A) if host else A.layout is not torch.strided
        return A @ x

    @rules.rrule.register(product)
    def _(A, x):
        def pullback(y_bar):
            x_bar = Thunk(
                lambda: product(A.t() if torch.is_tensor(A) else A.T, y_bar.conj()).conj()
            )
            return NoTangent(), Thunk(lambda: pack(y_bar[:, None] * x.conj())), x_bar

        return product(A, x), pullback

    return product


def as_sparse(M):
    return M.to_sparse_csc() if torch.is_tensor(M) else scipy.sparse.coo_array(M)


@layouts
@hosts
@pytest.mark.parametrize("pack", [lambda M: M, as_sparse])
def test_a_cotangent_takes_the_pattern_and_layout(sparse, host, pack):
    f, A, x = product(host, pack), sparse(D).requires_grad_(), X.clone().requires_grad_()
    assert f(sparse(D), X).tolist() == (D @ X).tolist()
    for A_bar, x_bar in torch.autograd.grad(f(A, x), (A, x), V), rules.rrule(f, A, x)[1](V)[1:]:
        assert A_bar.layout == A.layout
        assert A_bar.to_dense().tolist() == (V[:, None] * X * (D != 0)).tolist()
        assert x_bar.tolist() == (V @ D).tolist()


@hosts
@pytest.mark.parametrize("M", [D.float(), D * (1 + 2j), 0 * D])
def test_other_dtypes_and_no_entries(host, M):
    check_rrule(product(host), M.to_sparse(), X.to(M.dtype))


@layouts
def test_the_checker_perturbs_the_values(sparse):
    check_rrule(product(), sparse(D), X, order=2)
    check_rrule(product(), sparse(D), X, tangents=(sparse(D), None))
    with pytest.raises(AssertionError, match=r"argument 0 \('A'\) is wrong"):
        check_rrule(product(pack=lambda M: 2 * M), sparse(D), X)


@pytest.mark.parametrize("form", ["csr", "coo", "dia", "lil"])
@pytest.mark.parametrize("M", [D.numpy(), D.numpy() * np.complex64(1 + 2j), D.float().numpy()])
def test_the_checker_perturbs_scipys_values(form, M):
    A, x = scipy.sparse.csr_array(M).asformat(form), X.numpy().astype(M.dtype)
    check_rrule(product(True, as_sparse), A, x)
    check_rrule(product(True), A, x, tangents=(A, None))
    check_rrule(wrong := product(True, lambda M: 2 * M), A, x, wrt=[1])
    with pytest.raises(AssertionError, match=r"argument 0 \('A'\) is wrong"):
        check_rrule(wrong, A, x)


@pytest.mark.parametrize("libraries", ["numpy", ["numpy", "torch"]])
def test_scipys_matrix_is_fixed_under_a_framework_or_the_tracer(libraries):
    A = scipy.sparse.csr_matrix(D.numpy())
    check_rrule(product(True), A, X.numpy(), libraries=libraries, order=2)
    check_rrule(product(True), A, X.numpy(), libraries=libraries, tangents=(A, None))


@layouts
def test_a_tangent_is_sparse(sparse):
    f = rules.primitive(lambda A, x: A @ x)

    @rules.frule.register(f)
    def _(dots, A, x):
        assert dots[1].layout == A.layout
        return A @ x, dots[1] @ x

    check_frule(f, sparse(D), X, wrt=[0])


@hosts
@layouts
def test_a_constant_under_transforms(host, sparse):
    f, A = product(host), sparse(D)
    assert torch.vmap(lambda x: f(A, x))(D).tolist() == (D @ D.T).tolist()
    if host or A.is_sparse:
        assert torch.func.jacrev(lambda x: f(A, x))(X).tolist() == D.tolist()
    if A.is_sparse:
        assert torch.func.jvp(lambda x: f(A, x), (X,), (X,))[1].tolist() == (D @ X).tolist()


@hosts
@pytest.mark.filterwarnings("ignore")
def test_a_trace_does_not_keep_the_matrix(host):
    from tests.support.torch_cases import jit_trace

    with pytest.raises(TypeError, match="product: a traced graph would keep"):
        jit_trace(product(host), (D.to_sparse(), X))


@hosts
def test_a_compiled_program_reads_each_matrix(host):
    f, x = product(host), X.clone().requires_grad_()
    compiled = torch.compile(lambda A, x: 2 * f(A, x), backend="aot_eager")
    for M in D, D.flip(1):
        assert torch.autograd.grad(compiled(M.to_sparse(), x), x, V)[0].equal(2 * V @ M)


def test_a_host_rule_may_name_scipys_class():
    @rules.primitive(host=True, result_like=lambda p: 0.0)
    def total(p):
        return p.sum()

    @rules.rrule.register(total)
    def _(A: scipy.sparse.csr_array):
        return A.sum(), lambda y_bar: (NoTangent(), np.full(A.shape, y_bar))

    A = D.to_sparse_csr().requires_grad_()
    assert torch.autograd.grad(total(A), A)[0].values().tolist() == [1] * 4
    assert rules.rrule(total, A)[1](1.0)[1].values().tolist() == [1] * 4


def test_blocks_are_only_constants():
    f, A = rules.primitive(lambda p, x: p["A"].to_dense() @ x), D.to_sparse_bsr((1, 3))
    rules.rrule.register(f)(
        lambda p, x: (f(p, x), lambda y_bar: (NoTangent(), NoTangent(), y_bar @ p["A"].to_dense()))
    )
    x = X.clone().requires_grad_()
    assert torch.autograd.grad(f({"A": A}, x), x, V)[0].tolist() == (V @ D).tolist()
    with pytest.raises(TypeError, match=r"product: .* COO, CSR or CSC layout, not .*bsr"):
        product()(A.requires_grad_(), X)


def test_refusals():
    A = D.to_sparse().requires_grad_()
    with pytest.raises(ValueError, match=r"product: wrong result .* shape \(3, 2\) does not fit"):
        product(pack=lambda M: M.T)(A, X).sum().backward()
    same = rules.primitive(lambda A: 1 * A)
    rules.rrule.register(same)(lambda A: (1 * A, lambda y_bar: (NoTangent(), y_bar)))
    with pytest.raises(TypeError, match="a sparse result has no derivative"):
        same(A)

    @rules.primitive
    def dense(A: rules.Array):
        return A

    rules.linear_rule(dense, lambda y_bar, A: y_bar)
    with pytest.raises(TypeError, match="dense: expected a dense array"):
        dense(A)
