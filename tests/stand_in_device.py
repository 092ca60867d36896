"""Make the CPU keep the rules of Apple's MPS, for tensors that were sent to ``"mps"``.

Such a tensor cannot be float64, become an array, meet a tensor of the CPU or use its generator, or
go to an operator for which the installed torch has no kernel on MPS.

`apples_cpu` and `Cudnn` stand in for the libraries that convolve on other machines.
"""

import re
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from unittest.mock import patch

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from sepnb import _hardware

DEVICE = torch.device("mps", 0)


def tensors(*values):
    found = []
    for each in values:
        if isinstance(each, torch.Tensor):
            found.append(each)
        elif isinstance(each, list | tuple):
            found += tensors(*each)
    return found


def is_there(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_device")


def put_there(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("the device has no float64")
    tensor.untyped_storage().on_device = True


@cache
def entries():
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    return {entry.partition("(")[0]: entry for entry in table.read_text().split("\n- func: ")}


@cache
def has_kernel(operator):
    entry = entries().get(operator, "")
    if delegate := re.search(r"structured_delegate: (\S+)", entry):
        entry += entries()[delegate[1]]
    keys = " ".join(re.findall(r"^    ([\w, ]+):", entry, re.M))
    return "CUDA" not in keys or bool(re.search(r"\bMPS\b|Composite", keys))


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not has_kernel(name := function.__name__.removesuffix(".default")):
            raise NotImplementedError(f"the device has no kernel for {name}")
        return function(*args, **kwargs or {})


class Device(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("to", "cpu"):
            return self.moved(name, *args, **kwargs)
        if name in ("__set__", "_parse_to", "device", "copy_", "_has_compatible_shallow_copy_type"):
            return function(*args, **kwargs)
        given = tensors(*args, *kwargs.values())
        there = any(map(is_there, given))
        if there and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device cannot become an array")
        # Indices, shapes and single numbers may stay on the CPU.
        strict = given[:1] if re.fullmatch(r"__[gs]etitem__|\w+_as", name) else given
        if there and any(t.ndim and not is_there(t) for t in strict):
            raise RuntimeError(f"{name} was given tensors on two devices")
        if kwargs.get("device") is not None:
            there, kwargs["device"] = "mps" in str(kwargs["device"]), "cpu"
        if there and kwargs.get("generator") is not None:
            raise RuntimeError("the device cannot use a generator of the CPU")
        with Kernels() if there else ExitStack():
            result = function(*args, **kwargs)
        if name == "as_tensor" and there != is_there(result):
            result = result.clone()
        for each in tensors(result) if there else ():
            put_there(each)
        return result

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name == "grad" and value is not None and is_there(tensor):
            put_there(value)
        return DEVICE if name == "device" and is_there(tensor) else value

    def moved(self, name, tensor, *args, device=None, **kwargs):
        there, args = name == "to" and is_there(tensor), list(args)
        if args and isinstance(args[0], torch.Tensor):
            there, args[0] = is_there(args[0]), args[0].dtype
        elif args and not isinstance(args[0], torch.dtype):
            device = args.pop(0)
        there = there if device is None else "mps" in str(device)
        kwargs["copy"] = kwargs.get("copy") or there != is_there(tensor)
        kwargs |= dict(zip(("dtype", "non_blocking"), args, strict=False))
        result = tensor.to("cpu", **kwargs)
        if there:
            put_there(result)
        return result


def stand_in():
    """The context in which ``device="mps"`` works."""
    stack, seeded = ExitStack(), _hardware.seeded.__wrapped__
    stack.enter_context(patch("torch.accelerator.synchronize"))
    stack.enter_context(patch.object(_hardware, "_survey", _hardware._survey.__wrapped__))
    stack.enter_context(patch.dict(seeded.__globals__, torch=_WithoutGenerators()))
    stack.enter_context(Device())
    return stack


class _WithoutGenerators:
    """torch, where the device's generator is the CPU's."""

    def __getattr__(self, name):
        return getattr(torch, name)

    def Generator(self, device):
        return torch.Generator()

    def get_device_module(self, device):
        return self

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


def apples_cpu():
    """The context in which torch convolves as on Apple's CPUs: by NNPACK, for want of oneDNN."""
    if not torch.backends.nnpack.is_available():
        pytest.skip("this torch has no NNPACK")
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)


class Cudnn(TorchFunctionMode):
    """While cuDNN is enabled, the CPU does two things that cuDNN may do.

    It convolves by Winograd's method, which NNPACK supplies. And a recurrent layer that ran in
    evaluation mode refuses its backward pass.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if not torch.backends.cudnn.enabled:
            return result
        if function is torch.conv2d and result.dtype == torch.float32:
            if not torch.backends.nnpack.is_available():
                pytest.skip("this torch has no NNPACK")
            x, weight, bias, stride, padding = args[:5]
            return torch._nnpack_spatial_convolution(x, weight, bias, padding, stride)
        if function in (torch.lstm, torch.gru) and not args[6] and result[0].requires_grad:
            result[0].register_hook(self.refuse)
        return result

    def refuse(self, gradient):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")
