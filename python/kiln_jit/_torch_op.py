"""Kernels as custom operators of PyTorch."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes
from ._arrays import ReadOnly, opened
from ._handle import items
from ._parameter import Parameter, pointee_of

if TYPE_CHECKING:
    from ._kernel import Kernel

_KEYWORDS = "SymInt[] grid, SymInt[] block, SymInt shared_bytes, int[]? cluster, bool[] flags"
_NUMBERS = frozenset({int, float, bool, type(None)})

_in_place: dict[str, tuple[Kernel, Callable[..., None]]] = {}


@functools.cache
def _plain_call_test() -> Callable[[Iterable[Any]], bool]:
    """The dispatcher costs several launches, so a call that nothing records, traces or transforms goes round it."""
    import torch

    tensor, parameter, native, forward = torch.Tensor, torch.nn.Parameter, torch._C, torch.autograd.forward_ad
    wants_grad, dispatch_modes = torch.is_grad_enabled, native._len_torch_dispatch_stack
    function_mode, transforms = native._is_torch_function_mode_enabled, native._are_functorch_transforms_active
    jit_tracing = native._is_tracing

    def is_plain(values: Iterable[Any]) -> bool:
        for value in values:
            kind = type(value)
            if kind is tensor or kind is parameter:
                if not value.is_cuda or (value.requires_grad and wants_grad()):
                    return False
            elif kind not in _NUMBERS and (
                isinstance(value, tensor) or (isinstance(value, list | tuple) and not is_plain(value))
            ):
                return False
        return not (dispatch_modes() or function_mode() or transforms() or jit_tracing() or forward._current_level >= 0)

    return is_plain


def _tensors_in(values: Iterable[Any]) -> list[Any]:
    import torch

    flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    return [item for item in flat if isinstance(item, torch.Tensor)]


# ---- The functional form ----


def _attach_backward(operator: Any, backward: Callable[..., Any]) -> None:
    import torch

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any, keyword_only_inputs: Any = None) -> None:
        ctx.save_for_backward(*_tensors_in(inputs))
        # Each tensor's place is kept by its class.
        blank = lambda item: torch.Tensor if isinstance(item, torch.Tensor) else item  # noqa: E731
        ctx.inputs = [list(map(blank, value)) if isinstance(value, list | tuple) else blank(value) for value in inputs]
        ctx.keywords = keyword_only_inputs or {}

    def dense(gradient: Any) -> Any:
        if isinstance(gradient, list):
            return list(map(dense, gradient))
        return gradient.contiguous() if isinstance(gradient, torch.Tensor) else gradient

    def run_backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        saved = iter(ctx.saved_tensors)
        fill = lambda item: next(saved) if item is torch.Tensor else item  # noqa: E731
        inputs = [list(map(fill, value)) if isinstance(value, list) else fill(value) for value in ctx.inputs]
        found = backward(*map(dense, gradients), *inputs, **ctx.keywords)
        found = found if isinstance(found, tuple) else (found,)
        return found + (None,) * (len(ctx.needs_input_grad) - len(found))

    operator.register_autograd(run_backward, setup_context=save)


def _written_tensors(value: Any, parameter: Parameter) -> Iterator[Any]:
    import torch

    inner = opened(value)
    if isinstance(value, torch.Tensor) and not parameter._word & _dtypes.CONST:
        yield value
    elif isinstance(inner, dict):
        for field in parameter.fields:
            yield from _written_tensors(inner.get(field.name), field)
    elif inner:
        is_list_of_rows = parameter.count > 1
        for item in inner:
            yield from _written_tensors(item, parameter if is_list_of_rows else pointee_of(parameter) or parameter)


def _fake_of(name: str, function: Callable[..., Any], mutates: tuple[str, ...]) -> Callable[..., Any]:
    """A compiler that is not told of a write may move or drop it, so this refuses one."""
    import inspect

    names = list(inspect.signature(function).parameters)

    def run(*arguments: Any, **keywords: Any) -> Any:
        inputs = dict(zip(names, arguments, strict=False))
        declared = [tensor.untyped_storage() for tensor in _tensors_in(inputs.get(key) for key in mutates)]

        def check_launch(kernel: Kernel, values: tuple[Any, ...]) -> None:
            pairs = zip(values, kernel._signature_on(kernel.program._arch_to_inspect()).parameters or (), strict=False)
            written = {tensor.untyped_storage()._cdata for pair in pairs for tensor in _written_tensors(*pair)}
            written -= {storage._cdata for storage in declared}
            for key, value in inputs.items():
                if any(tensor.untyped_storage()._cdata in written for tensor in _tensors_in([value])):
                    raise RuntimeError(
                        f"{name} passes its input {key} for a pointer that is not const. If the kernel only reads it, "
                        f"pass kiln_jit.ReadOnly({key}); otherwise name it in mutates="
                    )

        previous = _core.set_tracer(check_launch)
        try:
            return function(*arguments, **keywords)
        finally:
            _core.set_tracer(previous)

    return run


def _refuse_tangents(name: str, values: Iterable[Any]) -> None:
    """PyTorch would take them for zero."""
    from torch.autograd import forward_ad

    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(t).tangent is not None for t in _tensors_in(values)
    ):
        raise RuntimeError(f"{name} has no forward-mode derivative")


def torch_op(
    name: str, *, backward: Callable[..., Any] | None = None, mutates: Iterable[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes an operator of a function that allocates its outputs, launches kernels and returns the outputs.

    The operator works under `torch.compile(fullgraph=True)` and `torch.export`. To learn the outputs' shapes, PyTorch
    runs the function on fake tensors, and its launches then do nothing. The function needs type annotations, as for
    `torch.library.custom_op`. The result's `operator` is what `torch.library.opcheck` takes.

    Args:
        name: such as "mylib::scale". A saved model finds the operator by it.
        backward: takes the gradient of each output and then the inputs, and returns the gradients of the inputs, in
            order. Those that it leaves off the end are None. Without it, a backward pass raises.
        mutates: the names of the inputs that the kernels write.
    """
    import torch

    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f'an operator wants a name such as "mylib::scale", but got {name!r}')
    written, is_plain, is_compiling = items("mutates", mutates), _plain_call_test(), torch.compiler.is_compiling

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        operator = torch.library.custom_op(name, function, mutates_args=written)
        operator.register_fake(_fake_of(name, function, written))
        if backward:
            _attach_backward(operator, backward)

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if not is_compiling() and is_plain((*arguments, *keywords.values()) if keywords else arguments):
                return function(*arguments, **keywords)
            _refuse_tangents(name, arguments)
            return operator(*arguments, **keywords)

        call.operator = operator  # type: ignore[attr-defined]
        return call

    return decorate


# ---- A kernel in place ----


def _schema_type(kernel: Kernel, index: int, parameter: Parameter, is_written: bool) -> str:
    word, element = parameter._word, _dtypes.element_name(parameter._word)
    pointee = pointee_of(parameter)
    holds_pointers = word & _dtypes.ELEMENT_MASK == _dtypes.ADDRESS or (pointee is not None and _has_pointer(pointee))
    if word & _dtypes.POINTER and not holds_pointers:
        return f"Tensor(a{index}!)?" if is_written else "Tensor?"
    if word & _dtypes.POINTER or element is None:
        raise TypeError(
            f"{kernel.name}: as_torch_op takes tensors and numbers, but parameter {index + 1} is {parameter}. For "
            "structs and tables of pointers, whose tensors PyTorch must be told of, use kiln_jit.torch_op"
        )
    if word & _dtypes.COMPLEX:
        return "Scalar"
    scalar = "bool" if element == "bool" else "SymInt" if "int" in element else "float"
    return f"{scalar}[]" if word & _dtypes.LANES_MASK else scalar


def _has_pointer(parameter: Parameter) -> bool:
    return bool(parameter._word & _dtypes.POINTER) or any(map(_has_pointer, parameter.fields))


def _sizes(shape: Any) -> list[int]:
    return list(shape) if isinstance(shape, (tuple, list)) else [shape]


def _indices(kernel: Kernel, chosen: Iterable[str | int]) -> list[int]:
    names = [parameter.name for parameter in kernel.parameters]
    for each in chosen:
        if each == "" or each not in (*names, *range(len(names))):
            raise ValueError(f"{kernel.name} has no parameter {each!r}; it has {', '.join(filter(None, names))}")
    return sorted({names.index(each) if isinstance(each, str) else each for each in chosen})


def _to_signed(value: Any) -> Any:
    """An operator's integers have a sign, so one of 2**63 or more travels as a negative one."""
    if isinstance(value, tuple | list):
        return [_to_signed(lane) for lane in value]
    if not 0 <= value < 1 << 64:
        raise OverflowError(f"an unsigned long long cannot be {value}")
    return value - (1 << 64) if value >= 1 << 63 else value


def _to_unsigned(value: Any) -> Any:
    return [lane % (1 << 64) for lane in value] if isinstance(value, tuple | list) else value % (1 << 64)


def _define(name: str, kernel: Kernel, only_read: list[int], unsigned: list[int]) -> Any:
    import torch

    parameters = kernel.parameters
    is_written = [
        p._word & (_dtypes.POINTER | _dtypes.CONST) == _dtypes.POINTER and i not in only_read
        for i, p in enumerate(parameters)
    ]
    declared = [f"{_schema_type(kernel, i, p, is_written[i])} p{i}" for i, p in enumerate(parameters)]

    def run(*values: Any) -> None:
        *arguments, grid, block, shared_bytes, cluster, (strided, cooperative, programmatic) = values
        for index in only_read:
            arguments[index] = ReadOnly(arguments[index])
        for index in unsigned:
            arguments[index] = _to_unsigned(arguments[index])
        shape = {"grid": grid, "block": block, "shared_bytes": shared_bytes, "cluster": cluster}
        kernel(*arguments, **shape, strided=strided, cooperative=cooperative, programmatic=programmatic)

    written = [f"p{i}" for i, flag in enumerate(is_written) if flag]
    schema = f"({', '.join([*declared, _KEYWORDS])}) -> ()"
    torch.library.custom_op(f"kiln::{name}", run, mutates_args=written, schema=schema).register_fake(lambda *_: None)
    operator = getattr(torch.ops.kiln, name).default
    if not written:  # it prints, asserts or sets a variable, and a compiler would drop it
        from torch._higher_order_ops import effects

        effects._register_effectful_op(operator, effects._EffectType.ORDERED)
    return operator


def _make_in_place(name: str, kernel: Kernel, only_read: list[int]) -> Callable[..., None]:
    import torch

    parameters, is_plain, is_compiling = kernel.parameters, _plain_call_test(), torch.compiler.is_compiling
    unsigned = [
        i
        for i, p in enumerate(parameters)
        if not p._word & _dtypes.POINTER and _dtypes.element_name(p._word) == "uint64"
    ]
    operator = _define(name, kernel, only_read, unsigned)
    count, takes = (
        len(parameters),
        f"{kernel.name}({', '.join(map(str, parameters))}) takes {len(parameters)} arguments",
    )
    no_gradient = (
        f"{kernel.name} works in place and has no derivative; use kiln_jit.torch_op, or call it under torch.no_grad()"
    )

    def launch(
        *arguments: Any,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        cluster: int | Sequence[int] | None = None,
        strided: bool = False,
        cooperative: bool = False,
        programmatic: bool = False,
    ) -> None:
        if not is_compiling() and not only_read and is_plain(arguments):
            if shared_bytes or cluster or strided or cooperative or programmatic:
                kernel(
                    *arguments,
                    grid=grid,
                    block=block,
                    shared_bytes=shared_bytes,
                    cluster=cluster,
                    strided=strided,
                    cooperative=cooperative,
                    programmatic=programmatic,
                )
            else:
                kernel(*arguments, grid=grid, block=block)
            return
        if len(arguments) != count:
            raise TypeError(f"{takes}, but got {len(arguments)}")
        if torch.is_grad_enabled() and any(
            isinstance(value, torch.Tensor) and value.requires_grad for value in arguments
        ):
            raise RuntimeError(no_gradient)
        _refuse_tangents(name, arguments)
        values = [_to_signed(value) if index in unsigned else value for index, value in enumerate(arguments)]
        clusters = None if cluster is None else _sizes(cluster)
        operator(*values, _sizes(grid), _sizes(block), shared_bytes, clusters, [strided, cooperative, programmatic])

    return launch


def operator_in_place(kernel: Kernel, read_only: Iterable[str | int]) -> Callable[..., None]:
    """Its name stands for its code, so a saved model finds the same kernel or none."""
    only_read = _indices(kernel, read_only)
    stem = re.sub(r"[^A-Za-z0-9]+", "_", kernel.name).strip("_")
    name = "_".join([stem, kernel._identity().hex(), *map(str, only_read)])
    while name in _in_place and _in_place[name][0].program.cache is not kernel.program.cache:
        name += "_again"  # an equal kernel of another cache has other globals
    if name not in _in_place:
        _in_place[name] = kernel, _make_in_place(name, kernel, only_read)
    return _in_place[name][1]
