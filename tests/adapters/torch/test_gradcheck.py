from torch.autograd import gradcheck, gradgradcheck

from tests.support.torch_cases import COMPLEX, REAL, each


@each(REAL | COMPLEX)
def test_first_order(f, x):
    gradcheck(
        f,
        x.clone().requires_grad_(),
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
    )


@each(REAL | COMPLEX)
def test_second_order(f, x):
    gradgradcheck(f, x.clone().requires_grad_(), check_fwd_over_rev=True, check_batched_grad=True)
