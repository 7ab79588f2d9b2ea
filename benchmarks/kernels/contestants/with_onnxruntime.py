"""ONNX Runtime: a one-op model for these very shapes, built before the clock starts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import onnxruntime_extensions
from onnx import NodeProto, TensorProto, helper, numpy_helper

from benchmarks.kernels.contestants import Formulations

_OPSETS = {"": 18, "com.microsoft": 1, "ai.onnx.contrib": 1}


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    onnxruntime.disable_telemetry_events()
    x = fields.get("x")
    match op:
        case "inverse":
            node = _node("Inverse", "x", domain="com.microsoft")
            yield "Inverse", _session(threads, [node], {"x": x})
        case "segment_sum":
            yield from _segment_sum(threads, **fields)
        case "transpose":
            node = _node("Transpose", "x", perm=fields["perm"])
            yield "Transpose", _session(threads, [node], {"x": x})
        case "expand":
            shape = np.array(fields["shape"])
            for name, by in (("Expand", shape), ("Tile", shape // x.shape)):
                yield name, _session(threads, [_node(name, "x", "by")], {"x": x}, by=by)
        case "concat":
            feed = {f"x{number}": each for number, each in enumerate(fields["tensors"])}
            yield "Concat", _session(threads, [_node("Concat", *feed, axis=fields["axis"])], feed)


def _segment_sum(
    threads: int, x: np.ndarray, segment_ids: np.ndarray, num_segments: int
) -> Formulations:
    feed = {"x": x, "given": segment_ids}
    widen = _node("Cast", "given", output="ids", to=TensorProto.INT64)
    if x.dtype == np.float32 and (np.diff(segment_ids) >= 0).all():
        node = _node("SegmentSum", "x", "ids", domain="ai.onnx.contrib")
        yield "SegmentSum", _session(threads, [widen, node], feed)
        return
    # SegmentSum takes only float32 and sorted ids. ScatterND races on repeated ids with threads.
    nodes = [
        widen,
        _node("Unsqueeze", "ids", "one", output="column"),
        _node("Expand", "column", "shape", output="spread"),
        _node("ScatterElements", "zeros", "spread", "x", reduction="add"),
    ]
    zeros = np.zeros((num_segments, x.shape[1]), x.dtype)
    constants = {"one": np.array([1]), "shape": np.array(x.shape), "zeros": zeros}
    yield "ScatterElements", _session(threads, nodes, feed, **constants)


def _node(op: str, *inputs: str, output: str = "y", **attributes: Any) -> NodeProto:
    return helper.make_node(op, inputs, [output], **attributes)


def _session(
    threads: int, nodes: list[NodeProto], feed: dict[str, np.ndarray], **constants: np.ndarray
) -> Callable[[], np.ndarray]:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in feed.items()
    ]
    output = helper.make_tensor_value_info("y", inputs[0].type.tensor_type.elem_type, None)
    fixed = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "case", inputs, [output], fixed),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda: session.run(None, feed)[0]
