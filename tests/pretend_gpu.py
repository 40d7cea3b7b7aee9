"""A second device for machines that have none. Its tensors live on the host, but refuse to mix with the host's."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("cuda")
_INDEXING = (torch.Tensor.__getitem__, torch.Tensor.__setitem__)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def _as(kind, value):
    return tree_map(lambda part: part.as_subclass(kind) if isinstance(part, torch.Tensor) else part, value)


def _place(value):
    """The kind of tensor that an argument of ``to`` asks for, if it names a place."""
    if isinstance(value, torch.Tensor):
        return type(value)
    if isinstance(value, str | torch.device):
        return Remote if torch.device(value) == DEVICE else torch.Tensor
    return None


class PretendGpu(TorchFunctionMode):
    """Within this mode, ``"cuda"`` exists, and torch's rules on mixing devices hold."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [part for part in tree_leaves((args, kwargs)) if isinstance(part, torch.Tensor)]
        remote, kind = any(isinstance(part, Remote) for part in tensors), _place(kwargs.pop("device", None))
        if func is torch.Tensor.to and _place(args[1]):
            moved = args[0].to(args[1].dtype) if isinstance(args[1], torch.Tensor) else args[0]
            return moved if type(moved) is _place(args[1]) else moved.clone().as_subclass(_place(args[1]))
        if func is torch.Tensor.cpu:
            return args[0].clone().as_subclass(torch.Tensor) if remote else args[0]
        if remote and func == torch.Tensor.device.__get__:
            return DEVICE
        if remote and func in (torch.Tensor.numpy, torch.Tensor.__array__):
            raise TypeError("a tensor on the device cannot become a NumPy array.")
        if func in _INDEXING and isinstance(args[0], Remote):  # indices may stay on the host
            tensors = [part for part in args[2:] if isinstance(part, torch.Tensor)]
        if remote and any(part.ndim and not isinstance(part, Remote) for part in tensors):
            raise RuntimeError(f"{func.__name__} was given tensors of two devices.")
        result = func(*args, **kwargs)
        return _as(kind or Remote, result) if kind or remote else result
