"""From a module to a graph, with torch.fx. torch.export would add seconds to every export and load."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx, nn

from detector.core.card import Size
from detector.core.errors import first_line
from detector.graph.folding import BatchNorm
from detector.graph.operators import COMPOSITES, RECORDS, Convolution
from detector.graph.steps import INPUT, Graph, Operator, Result, UnsupportedError

IDENTITIES = {"dropout", "dropout2d", "contiguous", "clone", "detach"}  # in evaluation mode
SPLITS = {"chunk", "split", "tensor_split"}
_tracing = threading.Lock()  # torch.fx patches nn.Module for as long as it traces


def trace(network: nn.Module, size: Size) -> Graph:
    """The network in evaluation mode. The graph refers to its live parameters, so they can be trained through it."""
    device = next(itertools.chain(network.parameters(), [torch.empty(0)])).device
    tracer = _Tracer(torch.zeros(1, *size, 3, device=device).permute(0, 3, 1, 2))
    with _tracing, torch.no_grad(), torch.autocast(device.type, enabled=False):
        modes = {layer: layer.training for layer in network.modules()}
        try:
            nodes = tracer.trace(network.eval())
        except Exception as error:  # the network is anyone's code, run on stand-ins for tensors
            raise _unsupported(tracer.layer, f"cannot be traced ({first_line(error)})") from None
        finally:
            for layer, training in modes.items():
                layer.training = training
    return _Reader().read(nodes)


class _Traced(fx.Proxy):
    """Knows its shape and type, so that a module may compute with them and branch on them."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.node.meta["example"], name)
        return super().__getattr__(name) if callable(value) or isinstance(value, Tensor) else value


class _Tracer(fx.Tracer):
    """Goes down to torch's functions, and runs each one on an example as it is recorded."""

    def __init__(self, images: Tensor) -> None:
        super().__init__(autowrap_modules=())  # type: ignore[arg-type]
        self.images, self.layer, self.thread = images, "", threading.get_ident()

    def call_module(self, module: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self.thread:
            return forward(*args, **kwargs)
        outer, self.layer = self.layer, (self.submodule_paths or {}).get(module, self.layer)
        result = forward(*args, **kwargs)
        self.layer = outer
        return result

    def getattr(self, name: str, value: Any, cache: Any) -> Any:
        return value  # what depends on weights alone is a constant

    def create_arg(self, value: Any) -> Any:
        return value if isinstance(value, Tensor) else super().create_arg(value)

    def create_proxy(self, kind: str, target: Any, args: Any, kwargs: Any, *_: Any, **__: Any) -> Any:
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs))
        examples: Any = fx.map_arg((node.args, node.kwargs), lambda source: source.meta["example"])
        inputs, options = examples
        function = getattr(Tensor, target) if kind == "call_method" else target
        example = self.images if kind == "placeholder" else function(*inputs, **options)
        call = getattr(target, "__name__", target).strip("_")
        node.meta |= {"example": example, "layer": self.layer, "call": call}
        if call in IDENTITIES or (call in ("to", "float") and example is inputs[0]):
            return args[0]
        if call in SPLITS:
            axis = options.get("dim", inputs[2] if len(inputs) > 2 else 0) % inputs[0].ndim
            ends = itertools.accumulate((part.shape[axis] for part in example), initial=0)
            return tuple(args[0][*[slice(None)] * axis, start:stop] for start, stop in itertools.pairwise(ends))
        if inputs and example is inputs[0] and isinstance(args[0], _Traced):
            args[0].node = node  # it was changed in place
        holds_tensors = isinstance(example[0] if isinstance(example, tuple) else example, Tensor)
        return _Traced(node, self) if holds_tensors else example


class _Reader:
    """Gives each call that a map depends on to its operator's record."""

    def __init__(self) -> None:
        self.steps: dict[str, Operator] = {}
        self.uses: Counter[str] = Counter()
        self.layer = ""

    def read(self, nodes: fx.Graph) -> Graph:
        images, *calls, output = nodes.nodes
        for node in reversed(calls):
            if not node.users:
                nodes.erase_node(node)
        results = {images: Result(INPUT, tuple(images.meta["example"].shape))}
        for node in (each for each in calls if each.users):
            args, kwargs = fx.map_arg((node.args, node.kwargs), results.__getitem__)  # type: ignore[arg-type]
            kwargs = {key: value for key, value in kwargs.items() if key != "inplace"}
            self.layer, call = node.meta["layer"], node.meta["call"]
            try:
                results[node] = replace(self._read_call(node, args, kwargs), shape=tuple(node.meta["example"].shape))
            except NotImplementedError as form:
                raise _unsupported(
                    self.layer, f"uses the operator {call}{f' with {form}' if form.args else ''}"
                ) from None
            except TypeError:
                raise _unsupported(self.layer, f"uses the operator {call} with unusual arguments") from None
        return Graph(self.steps, {name: results[node].name for name, node in output.args[0].items()})

    def _read_call(self, node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Result:
        call = node.meta["call"]
        if call == "batch_norm":
            return self._read_norm(args[0], BatchNorm(*args[1:], **kwargs), len(node.all_input_nodes[0].users))
        if call in COMPOSITES:
            return COMPOSITES[call](self._add, *args, **kwargs)
        if call in RECORDS:
            return self._add(RECORDS[call](*args, **kwargs))
        raise NotImplementedError

    def _read_norm(self, source: Result, norm: BatchNorm, readers: int) -> Result:
        """A BatchNorm joins the convolution that only it reads, or else becomes a depthwise one of its own."""
        before, channels = self.steps.get(source.name), source.shape[1]
        if isinstance(before, Convolution) and not before.norm and readers == 1:
            del self.steps[source.name]
        else:
            before = Convolution(source, norm.running_mean.new_ones(channels, 1, 1, 1), groups=channels)
        return self._add(replace(before, norm=norm), "batch_norm")

    def _add(self, operator: Operator, kind: str = "") -> Result:
        stem = f"{self.layer}:{kind or operator.kind}"
        name = stem + "'" * self.uses[stem]
        self.uses[stem] += 1
        self.steps[name] = operator
        return Result(name)


def _unsupported(layer: str, fault: str) -> UnsupportedError:
    return UnsupportedError(
        f"The layer {layer or 'at the top'} {fault}, which TFLite and int8 do not support. "
        "Export to float ONNX, or choose another backbone."
    )
