"""Find how a model takes its inputs, and run it under the tracer."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product, starmap
from typing import Any, Literal, NamedTuple

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from sepnb._hardware import upload
from sepnb._samples import Inputs
from sepnb.probing._capture import arguments as arguments
from sepnb.probing._capture.padding import NO_LENGTHS, Key, Layout, Padding
from sepnb.probing._capture.precision import as_floats, require_resolved
from sepnb.probing._capture.tracing import Call, Tracer, Visit, first_tensor


class Passing(NamedTuple):
    """The inputs that reach the model, and how they are handed to it."""

    keys: list[Key]
    style: Literal["positions", "keywords", "dictionary"]

    def call(self, model: Any, inputs: Inputs) -> Any:
        if self.style == "positions":
            return model(*(inputs[key] for key in self.keys))
        if self.style == "keywords":
            return model(**{str(key): inputs[key] for key in self.keys})
        return model({key: inputs[key] for key in self.keys})


class Way(NamedTuple):
    """One guess at how to call a model."""

    #: The type to which whole numbers are cast, or None if they go in as they are.
    whole: torch.dtype | None
    #: The model takes sequences of one length only.
    fixed_length: bool
    #: The inputs that are sequences, each with its mask.
    layout: Layout
    passing: Passing
    #: Counts of tokens stay on the CPU, as packing needs.
    counts_stay: bool


class NotPadding(ValueError):
    """What an argument that is named like lengths would cut off is part of the samples."""


class Caller:
    """Runs `model` on inputs like the `example`, in the first `Way` that works."""

    def __init__(self, model: nn.Module | None, example: Inputs) -> None:
        state = [] if model is None else list(chain(model.parameters(), model.buffers()))
        self.model = model
        self.device = (state[0] if state else next(iter(example.values()))).device
        #: The precision of the model's weights, if it has any.
        self.dtype = next((t.dtype for t in state if t.is_floating_point()), None)
        self.types = {key: x.dtype for key, x in example.items()}
        # Two parts of the way, which `_find_masks` needs before any has been adopted.
        self._whole: torch.dtype | None = None
        self._counts_stay = False
        self.padding = self._find_masks(example)
        self._find_way(example)
        for key in self.shown():
            require_resolved(example[key], self.device)

    def run(self, inputs: Inputs, visit: Visit) -> None:
        """Report the input to `visit`, in its own precision, and then each step."""
        given = self._prepared(inputs)
        for key in self.shown():
            if self.model is None and key:
                call = Call(str(key), "features")
            else:
                call = Call("input", "input")
            visit(call, self._unrounded(inputs[key], given[key]))
        if isinstance(self.model, torch.jit.ScriptModule):
            output = self.passing.call(self.model, given)
            visit(Call("output", "output"), output if isinstance(output, torch.Tensor) else None)
        elif self.model is not None:
            with Tracer(visit, taken="input").attached(self.model):
                self.passing.call(self.model, given)

    def reads_tokens(self) -> bool:
        """True if the input is whole numbers that the model takes as such."""
        measured = self._whole is not None and self._whole.is_floating_point
        return not (measured or self.types[self.shown()[0]].is_floating_point)

    def checked(self, inputs: Inputs) -> Inputs:
        """A batch that holds every input that the model needs, or else a refusal."""
        for key in self.passing.keys:
            if key not in inputs:
                raise ValueError(f"some batches have the input {key!r}, and others do not")
        for mask in self.padding.doubted.copy():
            self._confirm_lengths(inputs, mask)
        return inputs

    def _find_masks(self, example: Inputs) -> Padding:
        """The masks, by the model's own names for its inputs, or else by those inside a wrapper."""
        self.padding = Padding(arguments.declared_names(self.model, example), example)
        if self.padding.masks or len(example) == 1 or self.model is None:
            return self.padding
        given = self._prepared({key: x[[0, -1]] for key, x in example.items()})

        def run() -> None:
            for passing in self._passings(example):
                with suppress(Exception):  # `_find_way` reports a model that never runs
                    passing.call(self.model, given)
                    return

        inner = (Padding(x, example) for x in arguments.received_names(self.model, given, run))
        return next((padding for padding in inner if padding.masks), self.padding)

    def _find_way(self, example: Inputs) -> None:
        """Try each way to call the model on two samples, and keep the first that works."""
        # One token short of the longest, so that a model that takes only one length fails.
        longest = self.padding.lengths(example).amax(0)
        shorter = (longest.clamp(min=2) - 1).tolist()

        errors: list[Exception] = []
        for way in self._ways(example):
            self._adopt(way)
            try:
                self.run(self.padding.cut(example, [0, 0], shorter), lambda *_: None)
                self.checked(example)
            except Exception as error:
                errors.append(error)
                continue
            # Once a way has shown that the lengths cut off real data, a later one must confirm
            # its own lengths. To leave them in doubt is no longer enough.
            lengths_misled = any(isinstance(error, NotPadding) for error in errors)
            if lengths_misled and self.padding.doubted:
                continue
            return
        raise self._refusal(list(example), errors)

    def _ways(self, example: Inputs) -> Iterator[Way]:
        """Every combination of the choices in a `Way`, the likeliest first."""
        has_one_mask = len(self.padding.masks) == 1
        fixed_length = [False, True] if has_one_mask else [False]
        counts_stay = [False] if self.device.type == "cpu" else [False, True]
        layouts = self.padding.layouts(example)
        passings = self._passings(example)
        choices = product(self._whole_types(), fixed_length, layouts, passings, counts_stay)
        return starmap(Way, choices)

    def _adopt(self, way: Way) -> None:
        self._whole = way.whole
        self.passing = way.passing
        self._counts_stay = way.counts_stay
        self.padding.arrange(way.layout, way.fixed_length)

    def _whole_types(self) -> list[torch.dtype | None]:
        """Whole numbers go in as they are, as measurements, or in the type that tokens need."""
        types = [dtype for key, dtype in self.types.items() if key not in self.padding.masks]
        if all(dtype.is_floating_point for dtype in types):
            return [None]
        return [None, self.dtype or torch.float32, torch.int64]

    def _passings(self, example: Inputs) -> Iterator[Passing]:
        """The ways to hand the inputs to the model, the likeliest first."""
        every = list(example)
        if 0 in example:
            yield Passing(every, "positions")
            return
        inner = arguments.wrapped(self.model)
        declared = [name for name in arguments.argument_names(inner) if name in example]
        # In the model's order, so that the dictionary's does not decide which is the input.
        ordered: list[Key] = [*declared, *(key for key in every if key not in declared)]
        if arguments.takes_any_keyword(self.model):
            yield Passing(ordered, "keywords")
        if declared:
            yield Passing([*declared], "keywords")
        rest = [key for key in every if key not in self.padding.masks]
        if len(rest) == 1:
            yield Passing(rest, "positions")
        yield Passing(every, "dictionary")

    def _refusal(self, keys: list[Key], errors: list[Exception]) -> Exception:
        """The likeliest reason why no way worked."""
        if not errors:
            mask = self.padding.masks[0]
            advice = f". {NO_LENGTHS}" if mask in self.padding.counts else ""
            return ValueError(f"no input is as long as the mask {mask!r}{advice}")
        if doubts := [error for error in errors if isinstance(error, NotPadding)]:
            return doubts[0]
        names = arguments.argument_names(arguments.wrapped(self.model))
        if "decoder_input_ids" in names and not any("decoder" in str(key) for key in keys):
            reason = (
                "the model has a decoder, and no inputs for it: add decoder_input_ids, or probe "
                "the encoder alone"
            )
        elif 0 in keys:
            return errors[0]
        else:
            reason = f"the model does not take the inputs {keys}: {errors[0]}"
        refusal = ValueError(reason)
        refusal.__cause__ = errors[0]
        return refusal

    def _confirm_lengths(self, inputs: Inputs, mask: Key) -> None:
        """A name is only a hint. What lies past a length must be filler, or else go unread."""
        real = self.padding.real(inputs, mask)
        # Run a few rows as they are and with zeros past their length. The outputs must agree.
        for row in self.padding.unfilled(inputs, mask)[:4]:
            whole = {key: x[[row, row]] for key, x in inputs.items()}
            blanked = self.padding.blanked(whole, mask)
            length = int(real[row].sum())
            before, after = (self._output(x, real.shape[1], length) for x in (whole, blanked))
            if not (before - after).abs().max() <= 1e-4 * before.abs().max():
                raise NotPadding(
                    f"{self.padding.names[mask]!r} is named like the lengths of sequences, but "
                    "what lies past them varies and changes the model's output. If that is "
                    f"padding, fill it with one value. {NO_LENGTHS}"
                )
        if (~real).sum(1).max() > 1:  # or else a later batch may tell more
            self.padding.doubted.remove(mask)

    def _output(self, inputs: Inputs, width: int, length: int) -> torch.Tensor:
        """The model's output. Of one for each of `width` tokens, only the first `length`."""
        output = first_tensor(self.passing.call(self.model, self._prepared(inputs)))
        if output is None:
            return torch.tensor(torch.nan)
        if isinstance(output, PackedSequence):
            return output.data
        return output[tuple(slice(length if size == width else None) for size in output.shape)]

    def shown(self) -> list[Key]:
        """The inputs that get a row: all with no model, or else its first, preferring floats."""
        keys = [key for key in self.passing.keys if key not in self.padding.masks]
        if self.model is None:
            return keys
        floats = [key for key in keys if self.types[key].is_floating_point]
        return (floats or keys)[:1]

    def _prepared(self, inputs: Inputs) -> Inputs:
        """The inputs as the model takes them. Later samples may have other number types."""
        given = {}
        for key in self.types:
            if key not in inputs:
                continue
            x = inputs[key]
            # Cast first, since not every device has float64.
            x = as_floats(x, self.device) if self.model is None else x.to(self._taken_type(key, x))
            stays = self._counts_stay and x.ndim == 1 and not x.is_floating_point()
            given[key] = x.cpu() if stays else upload(x, self.device)
        return given

    def _taken_type(self, key: Key, x: torch.Tensor) -> torch.dtype:
        """The type in which the model is given `x`. `trained` is that input's type in training."""
        trained = self.types[key]
        if trained.is_floating_point:
            return self.dtype or (x.dtype if x.is_floating_point() else trained)
        if self._whole is not None and key not in self.padding.masks:
            return self._whole
        # Nothing is rounded: numbers that the training type cannot hold go in as they are.
        if x.dtype == trained or torch.equal(x.to(trained).to(x.dtype), x):
            return trained
        return (self.dtype or x.dtype) if x.is_floating_point() else x.dtype

    def _unrounded(self, original: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """What the model is `given`, unless the cast to its type may have lost digits."""
        own = as_floats(original, self.device)
        if given.is_floating_point() and torch.promote_types(own.dtype, given.dtype) == given.dtype:
            return given
        return upload(own, self.device)
