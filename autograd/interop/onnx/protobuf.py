"""Writes the nodes that the outputs need as ONNX's protocol buffers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tapegrad.autograd.interop.onnx.onnx_nodes import Body, Node, Value, element_type

Dimensions = Sequence[int | str | None]
"""The shape of an input or an output. A length that is free has a name, or is None."""

MOST_BYTES = 2**31 - 2**26  # of weights. A protocol buffer holds 2 GiB, and the nodes need some of that.
_LEAST_APART = 1024  # bytes. A runtime needs small constants, such as shapes, before it has read the other file.
_ALIGNMENT = 1 << 16  # of a large array in that file, so that every system can map it into memory


def prune(body: Body, live: set[Value]) -> None:
    """Removes the nodes that no output needs, and adds all that the others read to `live`."""
    live.update(body.outputs)
    kept = []
    for node in reversed(body.nodes):
        if not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(x for x in node.inputs if x is not None)
            for inner in _bodies(node):
                prune(inner, live)
    body.nodes = kept[::-1]


def _bodies(node: Node) -> list[Body]:
    return [x for x in node.attributes.values() if isinstance(x, Body)]


class Writer:
    """Makes the `model`, whose initializers get their values from `embed` or `write_apart`."""

    def __init__(self, main: Body, opset: int, inputs: dict[str, Dimensions], outputs: dict[str, Dimensions]) -> None:
        self.live: set[Value] = set()
        prune(main, self.live)
        self._names = dict(zip(main.inputs, inputs))
        self._taken, self._numbers = {*inputs, *outputs}, itertools.count()
        self._arrays: list[tuple[str, np.ndarray]] = []
        for x in sorted((x for x in self.live if x.name), key=lambda x: x.name):
            self._name(x)
        graph = self._graph(main, list(outputs))
        for declared, values, shapes in ((graph.input, main.inputs, inputs), (graph.output, main.outputs, outputs)):
            for info, x, (name, shape) in zip(declared, values, shapes.items()):
                info.CopyFrom(helper.make_tensor_value_info(name, element_type(x.dtype), shape))
        opsets = [helper.make_opsetid("", opset)]
        version = helper.find_min_ir_version_for(opsets)  # by default it would be too new for most runtimes
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="tapegrad")

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, array in self._arrays)

    def _fresh(self, stem: str, is_numbered: bool = True) -> str:
        name = stem
        while name in self._taken or is_numbered:
            name, is_numbered = f"{stem}_{next(self._numbers)}", False
        self._taken.add(name)
        return name

    def _name(self, x: Value | None) -> str:
        if x is None:
            return ""
        if x not in self._names:
            stem = x.name or (x.node.op.lower() if x.node else "carried" if x.array is None else "constant")
            self._names[x] = self._fresh(stem, is_numbered=not x.name)
            if x.array is not None:
                self._arrays.append((self._names[x], x.array))
        return self._names[x]

    def _graph(self, body: Body, names: Sequence[str] = ()) -> onnx.GraphProto:
        """Each output must come from a node of the graph's own."""
        own, nodes, outputs = {x for node in body.nodes for x in node.outputs}, list(body.nodes), []
        for x in body.outputs:
            if x not in own:
                nodes.append(Node("Identity", [x], [Value(x.xp, x.dtype)]))
                x = nodes[-1].outputs[0]
                x.node = nodes[-1]
            own.discard(x)
            outputs.append(x)
        self._names.update(zip(outputs, names))
        # Only the first two inputs of a loop's body need a shape: they are the position and the condition.
        inputs = [self._info(x, () if place < 2 else None) for place, x in enumerate(body.inputs)]
        name = "main" if names else self._fresh("body")
        return helper.make_graph(list(map(self._node, nodes)), name, inputs, [self._info(x, None) for x in outputs])

    def _info(self, x: Value, shape: Dimensions | None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self._name(x), element_type(x.dtype), shape)

    def _node(self, node: Node) -> onnx.NodeProto:
        if node.refusal:
            raise node.refusal
        attributes = {
            key: self._graph(x) if isinstance(x, Body) else numpy_helper.from_array(x) if type(x) is np.ndarray else x
            for key, x in node.attributes.items()
        }
        inputs, outputs = list(map(self._name, node.inputs)), list(map(self._name, node.outputs))
        return helper.make_node(
            node.op, inputs, outputs, self._fresh(node.label or node.op, not node.label), **attributes
        )

    def _declared(self, name: str, array: np.ndarray) -> tuple[onnx.TensorProto, np.ndarray]:
        """A new initializer, and its elements as ONNX stores them."""
        tensor = self.model.graph.initializer.add(name=name, data_type=element_type(array.dtype), dims=array.shape)
        return tensor, np.ascontiguousarray(array, array.dtype.newbyteorder("<"))

    def embed(self) -> None:
        for tensor, array in itertools.starmap(self._declared, self._arrays):
            tensor.raw_data = array.tobytes()

    def write_apart(self, file: BinaryIO, location: str) -> None:
        """Writes the large arrays to a file, which the model will look for under that name in its own folder."""
        for tensor, array in itertools.starmap(self._declared, self._arrays):
            if array.nbytes < _LEAST_APART:
                tensor.raw_data = array.tobytes()
                continue
            file.write(bytes(-file.tell() % (_ALIGNMENT if array.nbytes > 16 * _ALIGNMENT else 64)))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", location), ("offset", file.tell()), ("length", array.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.data)
