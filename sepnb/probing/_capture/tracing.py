"""Watch one forward pass: report each module call and each function applied between them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode

from sepnb._hardware import seeded, strict_arithmetic

# These move or relabel numbers without changing what a linear probe can see.
_COPIES = frozenset(
    {"clone", "contiguous", "detach", "double", "flatten", "float", "reshape", "to", "type_as"}
)
_IN_PLACE_OPERATORS = {f"__i{op}__": op for op in ("add", "sub", "mul", "truediv")}


@dataclass(frozen=True)
class Call:
    """One step of a forward pass. `module` is None for a function."""

    name: str
    op: str
    module: nn.Module | None = None
    #: Its steps were reported too, so its output repeats the last of them.
    composite: bool = False
    #: Its first argument.
    source: object = field(default=None, compare=False, repr=False)
    #: If its output was a packed batch, the samples' numbers of tokens.
    lengths: list[int] | None = field(default=None, compare=False)


Visit = Callable[[Call, torch.Tensor | None], None]


class Tracer(TorchFunctionMode):
    """Calls `visit` with each result as it is produced, before a later step can overwrite it.

    torch's own layers count as one step each. Other modules are looked into. Unlike a symbolic
    trace, this follows any Python control flow.
    """

    def __init__(self, visit: Visit, taken: str) -> None:
        super().__init__()
        self._visit = visit
        self._seen = Counter([taken])  # a repeated name gets a number
        self._open: list[tuple[str, int]] = []  # modules in progress, and the steps before each
        self._steps = 0
        self._muted = 0  # above 0 inside one of torch's layers, and during a report

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            for name, module in model.named_modules():
                if isinstance(module, torch.jit.ScriptModule):
                    continue
                atomic = _is_atomic(module)
                if atomic and not name:
                    name = type(module).__name__
                before = partial(self._enter, name, atomic)
                after = partial(self._leave, name, atomic)
                stack.enter_context(module.register_forward_pre_hook(before))
                stack.enter_context(module.register_forward_hook(after))
            with self:
                yield

    def _enter(self, name: str, atomic: bool, module: nn.Module, args: Any) -> None:
        self._open.append((name, self._steps))
        self._muted += atomic

    def _leave(self, name: str, atomic: bool, module: nn.Module, args: Any, output: Any) -> None:
        _, before = self._open.pop()
        self._muted -= atomic
        # The model itself has no name, and is reported only if nothing inside it was.
        if not self._muted and (name or self._steps == before):
            op = type(module).__name__
            self._report(name or op, op, module, self._steps > before, args, output)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        if not isinstance(output, torch.Tensor):
            return output
        if output.is_quantized:
            raise ValueError("the model's activations are quantised; probe the model of floats")
        if self._muted or not self._open:
            return output
        name = getattr(func, "__name__", "function")
        source = args[0] if args else None
        is_operator = name in _IN_PLACE_OPERATORS
        has_underscore = name.endswith("_") and not name.endswith("__")
        in_place = is_operator or has_underscore or kwargs.get("inplace")
        if output.is_floating_point() and (in_place or not _repeats(name, source, output)):
            op = _IN_PLACE_OPERATORS[name] if is_operator else name.strip("_")
            inside, _ = self._open[-1]
            self._report(f"{inside}.{op}()".lstrip("."), op, None, False, args, output)
        return output

    def _report(
        self, name: str, op: str, module: nn.Module | None, composite: bool, args: Any, output: Any
    ) -> None:
        self._steps += 1
        self._seen[name] += 1
        if self._seen[name] > 1:
            name += f"#{self._seen[name]}"

        self._muted += 1  # what is done with the output is no step of the model
        if not (isinstance(output, torch.Tensor) and output.layout == torch.strided):
            output = first_tensor(output)
        lengths = None
        if isinstance(output, PackedSequence):
            output, sizes = pad_packed_sequence(output, batch_first=True)
            lengths = sizes.tolist()
        source = args[0] if args else None
        self._visit(Call(name, op, module, composite, source, lengths), output)
        self._muted -= 1


def _is_atomic(module: nn.Module) -> bool:
    """Whether it is one of torch's own layers, and not a container of others."""
    if not str(getattr(module.forward, "__module__", "")).startswith(("torch.nn.", "torch.ao.")):
        return False
    children = dict(module.named_children()).keys() - {"parametrizations"}
    return not children or isinstance(module, nn.MultiheadAttention)


def _repeats(name: str, source: Any, output: torch.Tensor) -> bool:
    """True if `output` is `source` again, in another shape or type."""
    if name in _COPIES:
        return True
    if not isinstance(source, torch.Tensor) or {source.layout, output.layout} != {torch.strided}:
        return False
    shared = source.untyped_storage().data_ptr() == output.untyped_storage().data_ptr()
    return shared and output.numel() >= source.numel()


def first_tensor(output: Any) -> torch.Tensor | PackedSequence | None:
    """The first floating-point tensor or packed batch in a result, however it is nested."""
    if isinstance(output, PackedSequence):
        return output
    if isinstance(output, torch.Tensor):
        return output if output.is_floating_point() and output.layout == torch.strided else None
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, tuple | list):
        return next((found for found in map(first_tensor, output) if found is not None), None)
    return None


@contextmanager
def undisturbed(model: nn.Module | None, seed: int = 0) -> Iterator[None]:
    """Seeded, strict evaluation with no gradients. Modes, buffers and generators are put back.

    The flags are set directly, because a model's own `train` method may do more than set them.
    """
    model = nn.Identity() if model is None else model
    modes = {module: module.training for module in model.modules()}
    buffers = [
        (module, name, buffer, buffer.clone())
        for module in modes
        for name, buffer in module.named_buffers(recurse=False)
    ]
    cards = {module: module.device_ids for module in modes if isinstance(module, nn.DataParallel)}
    try:
        for module in modes:
            module.training = False
        for module in cards:  # or copies of its module would each take part of a batch, in threads
            module.device_ids = []
        devices = {x.device for x in chain(model.parameters(), model.buffers())}
        with torch.no_grad(), seeded(seed, devices), strict_arithmetic():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
        for module, ids in cards.items():
            module.device_ids = ids
        for module, name, buffer, saved in buffers:
            if buffer.layout == torch.strided and not torch.equal(buffer, saved):
                buffer.data = saved
            setattr(module, name, buffer)
