"""Every private torch name that the project uses, so that a missing one fails here, at import."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._functorch import eager_transforms
from torch.autograd import forward_ad
from torch.utils import _pytree, checkpoint

from rules.backends.torch.names import name_of, named

try:
    EXTENSION = torch._C.__file__
    _register_namedtuple = _pytree._register_namedtuple
    transforms_active = torch._C._are_functorch_transforms_active
    any_autocast_enabled = torch._C._is_any_autocast_enabled
    is_alias_of = torch._C._is_alias_of
    is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
    add_batch_dim = torch._add_batch_dim
    remove_batch_dim = torch._remove_batch_dim
    set_forward_grad_enabled = forward_ad._set_fwd_grad_enabled
    assert_async = torch._assert_async
    softmax_backward = torch.ops.aten._softmax_backward_data
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
    unwrap_once = torch._C._functorch.get_unwrapped
    _is_tracking = torch._C._functorch.is_gradtrackingtensor
    _level = torch._C._functorch.maybe_get_level
    _OPERATORS = torch._ops.OpOverload, torch._ops.OpOverloadPacket
    _is_dead = torch._C._functorch.is_dead_tensor_wrapper
    set_grad_enabled = torch._C._set_grad_enabled
    _version = torch.Tensor._version.__get__
    _top_hooks = torch._C._autograd._top_saved_tensors_default_hooks
    _pop_hooks = torch._C._autograd._pop_saved_tensors_default_hooks
    _push_hooks = torch._C._autograd._push_saved_tensors_default_hooks
    function_modes = torch.overrides._get_current_function_mode_stack
    _without_function_modes = torch._C.DisableTorchFunction
    _set_excluded = torch._C._SetExcludeDispatchKeyGuard
    _DIFFERENTIATING = [
        getattr(torch._C.DispatchKey, key)
        for key in (
            *("AutogradFunctionality", "AutogradOther", "ADInplaceOrView", "FuncTorchBatched"),
            *("FuncTorchDynamicLayerFrontMode", "FuncTorchDynamicLayerBackMode"),
            *("FuncTorchGradWrapper", "FuncTorchVmapMode"),
        )
    ]
    _CheckpointFrame = checkpoint._CheckpointFrame
    _jit_is_tracing = torch._C._is_tracing
    bare_apply = vars(torch._C._FunctionBase)["apply"].__get__
    outside_transforms = torch._C._DisableFuncTorch
    stored_indices = torch.Tensor._indices
    _running_node = torch._C._current_autograd_node
    keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph
    view_base = torch.Tensor._base.__get__
    _dispatch_mode_count = torch._C._len_torch_dispatch_stack
    _is_key_included = torch._C._dispatch_tls_is_dispatch_key_included
    _is_key_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
    _AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality
    _PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
    _dispatch_mode = torch._C._get_dispatch_mode
    _FUNCTIONAL = torch._C._TorchDispatchModeKey.FUNCTIONAL
    _PROXY = torch._C._TorchDispatchModeKey.PROXY
    _forward_grad_enabled = forward_ad._is_fwd_grad_enabled
    _ = forward_ad._current_level
except AttributeError as error:
    raise ImportError(
        f"chainrules does not support torch {torch.__version__}, which lacks the private name "
        f"{error.name!r}"
    ) from error


def _unflatten(spec: Any, leaves: list[Any]) -> Any:
    return _pytree.tree_unflatten(leaves, spec)


def pytree_functions(cls: type) -> tuple[Any, Any] | None:
    return (_pytree.tree_flatten, _unflatten) if cls in _pytree.SUPPORTED_NODES else None


def register_pytree(cls: type, flatten: Any, unflatten: Any) -> None:
    """Register a dataclass, with what `torch.export` needs to take it and to save it.

    The static part is the names of all its fields, and the static fields as pairs.
    """

    def with_keys(record: Any) -> tuple[list[Any], Any]:
        children, static = flatten(record)
        keys = [_pytree.GetAttrKey(name) for name in static[0] if name not in dict(static[1])]
        return [*zip(keys, children)], static

    def dumped(static: Any) -> str:
        if (name := name_of(static)) is None:
            raise TypeError(
                f"{cls.__name__}: a saved graph can hold only literals and module-level "
                f"functions, not {dict(static[1])}"
            )
        return name

    _pytree.register_pytree_node(
        cls,
        flatten,
        lambda children, static: unflatten(static, children),
        serialized_type_name=f"{cls.__module__}.{cls.__qualname__}",
        to_dumpable_context=dumped,
        from_dumpable_context=named,
        flatten_with_keys_fn=with_keys,
    )


def allow_in_saved_graphs(cls: type) -> None:
    """Let a saved graph take or return this named tuple or pytree.

    The file holds example inputs, which torch would otherwise load by unpickling anything.
    """
    if issubclass(cls, tuple):
        _register_namedtuple(cls, serialized_type_name=f"{cls.__module__}.{cls.__qualname__}")
    torch.serialization.add_safe_globals([cls])


def is_recording() -> bool:
    """Whether torch is tracing a graph, in which a Python branch would be fixed for all inputs.

    Modes that trace before dispatch, as `torch.export` does, have a stack of their own.
    """
    return _dispatch_mode_count() > 0 or _is_key_included(_PRE_DISPATCH) or _jit_is_tracing()


def makes_graph() -> bool:
    """Whether one of torch's own tracers is at work, unlike under a FLOP counter."""
    return bool(_dispatch_mode(_PROXY)) or _is_key_included(_PRE_DISPATCH) or _jit_is_tracing()


def is_exporting() -> bool:
    """Whether `torch.export` or `torch.jit.trace` is at work."""
    return _jit_is_tracing() or (_is_key_included(_PRE_DISPATCH) and torch.compiler.is_exporting())


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Keep what runs on the fake tensors of `torch.export` out of its graph."""
    # Importing this takes long, and `torch.export` has done so.
    from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

    with _without_function_modes(), disable_proxy_modes_tracing():
        yield


@contextlib.contextmanager
def able_to_differentiate() -> Iterator[None]:
    """Turn autograd and `torch.func` on again inside an operator, where torch has them off."""
    with contextlib.ExitStack() as stack:
        for key in _DIFFERENTIATING:
            stack.enter_context(_set_excluded(key, False))
        yield


def is_below_autograd() -> bool:
    """Whether torch has autograd off in both modes, as it has inside an operator."""
    return _is_key_excluded(_AUTOGRAD)


def is_intercepted() -> bool:
    """A quick test that is true whenever `is_transformed` or `is_exporting` is."""
    return (
        transforms_active()
        or forward_ad._current_level >= 0
        or _jit_is_tracing()
        or _is_key_included(_PRE_DISPATCH)
    )


def is_followed(x: torch.Tensor) -> bool:
    """Whether the outermost wrapper of `x` belongs to a `grad` or a `jvp` that is still running."""
    return _is_tracking(x) and not _is_dead(x)


def levels(tensors: Any) -> set[int]:
    """The levels of the `grad` and `jvp` transforms that are running and follow these tensors."""
    found = set()
    for x in tensors:
        while x is not None and is_wrapped(x):
            found |= {_level(x)} if is_followed(x) else set()
            x = unwrap_once(x)
    return found


def in_function_forward() -> bool:
    """Whether the `forward` of an `autograd.Function` is running, which turns forward grad off."""
    return not _forward_grad_enabled()


def is_custom(f: Any) -> bool:
    """Whether `f` is an operator that is neither torch's nor ours."""
    return isinstance(f, _OPERATORS) and not str(f).startswith(("aten.", "prims.", "chainrules."))


def has_no_formula(y: torch.Tensor) -> bool:
    """Whether `y` is from an operator without autograd, whose backward pass only warns."""
    return y.grad_fn is not None and y.grad_fn.name().endswith("WarnNotImplemented")


def is_pulled_back(x: torch.Tensor) -> bool:
    """Whether the innermost transform that follows `x` is a `grad` or a `vjp`."""
    while transforms_active() and is_wrapped(x):
        if is_followed(x):
            return x.requires_grad and torch.is_grad_enabled()
        x = unwrap_once(x)
    return False


def uncompiled(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, of which Dynamo compiles no part. Dynamo is not imported just for this."""
    return torch.compiler.disable(f) if "torch._dynamo" in sys.modules else f


def has_tangent(x: torch.Tensor) -> bool:
    if is_below_autograd():  # There, asking for a tangent can trip one of torch's assertions.
        return False
    if x.layout is not torch.strided and not x.is_nested:
        return False  # A sparse tensor can have none, and torch raises if asked for it.
    with set_forward_grad_enabled(True):
        return dual_level_entered() and forward_ad.unpack_dual(x).tangent is not None


def versions(tensors: Any) -> list[int]:
    """How often each tensor has been changed in place. Inference tensors keep no count."""
    return [*map(_version, itertools.filterfalse(torch.Tensor.is_inference, tensors))]


def saved_by_running_node(name: str) -> torch.Tensor:
    """The tensor that the autograd node now running has saved under this name.

    A hook uses this because it must not hold its own node, or the graph would never be freed.
    """
    return getattr(_running_node(), f"_saved_{name}")


def has_saved_tensor_hooks() -> bool:
    return bool(_top_hooks(True))


def is_functionalizing() -> bool:
    """Whether the current trace turns writes in place into copies.

    In any other trace, constant folding may reorder the writes.
    """
    return _dispatch_mode(_FUNCTIONAL) is not None


def is_transformed() -> bool:
    """Whether `torch.func` or forward AD is at work."""
    return transforms_active() or (forward_ad._current_level >= 0 and _forward_grad_enabled())


def in_plain_forward_ad() -> bool:
    """Whether the program has entered a dual level itself, inside which `func.jvp` raises."""
    return dual_level_entered() and not eager_transforms.JVP_NESTING


def alive(x: Any) -> Any:
    """`x` without the wrappers of transforms that have ended. torch strips only one."""
    while x is not None and _is_tracking(x) and _is_dead(x):
        x = unwrap_once(x)
    return x


def dual_level_entered() -> bool:
    return forward_ad._current_level >= 0


@contextlib.contextmanager
def without_saved_tensor_hooks() -> Iterator[None]:
    """Suspend the saved-tensor hooks.

    Checkpointing installs them, and `torch.func` refuses to run under them.
    """
    lifted = []
    while hooks := _top_hooks(True):
        lifted.append(hooks)
        _pop_hooks()
    try:
        yield
    finally:
        for hooks in reversed(lifted):
            _push_hooks(*hooks)


def decorate_checkpointed(decorator: Callable[[Any], Any]) -> None:
    """From now on, checkpointing recomputes `decorator(f)` in place of each function `f`."""
    forward, initialize = checkpoint.CheckpointFunction.forward, _CheckpointFrame.__init__

    def reentrant(ctx: Any, f: Any, /, *args: Any) -> Any:
        return forward(ctx, decorator(f), *args)

    def non_reentrant(frame: Any, /, *args: Any, **kwargs: Any) -> None:
        initialize(frame, *args, **kwargs)
        frame.recompute_fn = decorator(frame.recompute_fn)

    checkpoint.CheckpointFunction.forward = staticmethod(reentrant)
    _CheckpointFrame.__init__ = non_reentrant
