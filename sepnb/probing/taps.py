"""Choose the layers of a model to probe, and read their features a batch at a time."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import torch
from torch import nn

from sepnb._hardware import upload
from sepnb.probing.reduction import Reduce, Reduction
from sepnb.probing.samples import Inputs
from sepnb.probing.tracing import Call, Tracer, Visit

Selector = str | type[nn.Module] | nn.Module
#: Takes a layer's number and its features, one row a sample. The rows are valid only meanwhile.
Consume = Callable[[int, torch.Tensor], None]
Shapes = dict[str, tuple[Call, tuple[int, ...] | None]]


@dataclass(frozen=True)
class Layer:
    """A step of the model that is probed. Its samples lie along `axis`."""

    name: str
    op: str
    axis: int
    reduction: Reduction


class Taps:
    """The probed `layers` of a model, in the order of execution, and notes on those `skipped`."""

    def __init__(
        self,
        model: nn.Module | None,
        example: Inputs,
        select: Selector | Iterable[Selector] | None = None,
        *,
        max_features: int,
        reduce: Reduce = "pool",
        seed: int = 0,
    ) -> None:
        self.model = model
        state = list(chain(model.parameters(), model.buffers())) if model is not None else []
        floats = (t.dtype for t in state if t.is_floating_point())
        self.dtype = next(floats, None)
        self.device = (state or list(example.values()))[0].device
        modules = dict(model.named_modules()) if model is not None else {}
        self.skipped = [
            f"{name or 'the model'}: TorchScript hides its steps"
            for name, module in modules.items()
            if isinstance(module, torch.jit.ScriptModule)
            and not (name and isinstance(modules[name.rpartition(".")[0]], torch.jit.ScriptModule))
        ]
        # The samples lie along the one axis that is 2 long for two samples and 3 for three.
        self._integers_too = False
        try:
            two = self._find_calling_convention(example)
        except RuntimeError:  # whole numbers may be measurements, such as pixels, and not tokens
            if any(x.is_floating_point() for x in example.values()):
                raise
            self._integers_too, self.dtype = True, self.dtype or torch.float32
            two = self._find_calling_convention(example)
        three = self._shapes(example, 3)
        signals = {m.out_channels for m in modules.values() if isinstance(m, nn.Conv1d)}
        signals |= {m.in_channels for m in modules.values() if isinstance(m, nn.Conv1d)}
        self.layers: list[Layer] = []
        for call in _selected([call for call, _ in two.values()], select):
            small, large = two[call.name][1], three.get(call.name, (call, None))[1]
            axis = _sample_axis(small, large)
            if small is None or axis is None:
                if call.module is not None or small != large:  # else arithmetic on weights
                    self.skipped.append(f"{call.name}: its output has no axis of samples")
                continue
            shape = small[:axis] + small[axis + 1 :] or (1,)
            first = len(shape) != 2 or shape[0] in signals
            reduction = Reduction(shape, max_features, reduce, first, seed + len(self.layers))
            self.layers.append(Layer(call.name, call.op, axis, reduction))
        self._numbers = {layer.name: i for i, layer in enumerate(self.layers)}

    def read(self, inputs: Inputs, consume: Consume) -> None:
        """Run the model once, and pass each layer's features to `consume` as they appear."""
        waiting = dict(self._numbers)
        count = len(next(iter(inputs.values())))
        if count == 1:  # `squeeze` in a model would remove the axis of samples
            inputs = {key: x[[0, 0]] for key, x in inputs.items()}

        def visit(call: Call, output: torch.Tensor | None) -> None:
            if output is None or (number := waiting.pop(call.name, None)) is None:
                return
            layer = self.layers[number]
            output = output.movedim(layer.axis, 0) if layer.axis else output
            if (shape := tuple(output.shape[1:]) or (1,)) != layer.reduction.shape:
                raise ValueError(
                    f"layer {layer.name!r} has shape {shape} for some samples and "
                    f"{layer.reduction.shape} for others; pad or resize the inputs to one size"
                )
            consume(number, layer.reduction(output[:1] if count == 1 else output))

        self._run(inputs, visit)
        if waiting:
            raise ValueError(
                f"layer {next(iter(waiting))!r} runs for some batches only; "
                "choose others with `layers`"
            )

    def _run(self, inputs: Inputs, visit: Visit) -> None:
        inputs = {
            key: upload(x, self.device).to(
                dtype=self.dtype if self._integers_too or x.is_floating_point() else None
            )
            for key, x in inputs.items()
        }
        if self.model is None:
            for key, x in inputs.items():
                visit(Call(str(key or "input"), "features" if key else "input"), x)
            return
        floats = (x for x in inputs.values() if x.is_floating_point())
        visit(Call("input", "input"), next(floats, next(iter(inputs.values()))))
        if isinstance(self.model, torch.jit.ScriptModule):
            output = self._call(inputs)
            visit(Call("output", "output"), output if isinstance(output, torch.Tensor) else None)
            return
        tracer = Tracer(visit, taken="input")
        with tracer.attached(self.model):
            self._call(inputs)

    def _shapes(self, example: Inputs, size: int) -> Shapes:
        shapes: Shapes = {}

        def visit(call: Call, output: torch.Tensor | None) -> None:
            shapes[call.name] = (call, None if output is None else tuple(output.shape))

        self._run({key: x[[0] * size] for key, x in example.items()}, visit)
        return shapes

    def _find_calling_convention(self, example: Inputs) -> Shapes:
        """A dictionary goes in as keywords, as its one entry, or whole: whichever works first."""
        model: Any = self.model
        calls: list[Callable[[Any], Any]] = [lambda inputs: model(*inputs.values())]
        if model is not None and 0 not in example:
            accepted = inspect.signature(model.forward).parameters
            open_ended = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
            keys = [key for key in example if open_ended or key in accepted]
            by_name = [lambda inputs: model(**{str(key): inputs[key] for key in keys})]
            first = [lambda inputs: model(next(iter(inputs.values())))]
            calls = by_name * bool(keys) + first * (len(example) == 1) + [model]
        errors = []
        for self._call in calls:
            try:
                return self._shapes(example, 2)
            except (TypeError, IndexError, KeyError, AttributeError) as error:
                errors.append(error)
        if len(calls) == 1 and 0 in example:
            raise errors[0]
        raise ValueError(
            f"the model does not take the inputs {list(example)}: {errors[0]}"
        ) from errors[0]


def _sample_axis(two: tuple[int, ...] | None, three: tuple[int, ...] | None) -> int | None:
    if two is None or three is None or len(two) != len(three) or 0 in two:
        return None
    changed = [axis for axis in range(len(two)) if two[axis] != three[axis]]
    if len(changed) == 1 and (two[changed[0]], three[changed[0]]) == (2, 3):
        return changed[0]
    return None


def _selected(calls: list[Call], select: Selector | Iterable[Selector] | None) -> list[Call]:
    if select is None:
        return [call for call in calls if not call.composite]
    selectors = [select] if isinstance(select, str | type | nn.Module) else list(select)
    names = {call.name for call in calls if call.op == "input"}
    for selector in selectors:
        found = {call.name for call in calls if _matches(call, selector)}
        if not found:
            known = [call.name for call in calls]
            hints = get_close_matches(str(selector), known, 5) or known[:10]
            raise ValueError(f"no layer that ran matches {selector!r}; some that did: {hints}")
        names |= found
    return [call for call in calls if call.name in names]


def _matches(call: Call, selector: Selector) -> bool:
    if isinstance(selector, str):
        names = (call.name, call.name.partition("#")[0], call.op)
        return any(fnmatchcase(name, selector) for name in names)
    return (
        isinstance(call.module, selector) if isinstance(selector, type) else call.module is selector
    )
