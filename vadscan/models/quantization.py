"""Quantize the linear layers of an ONNX graph to int8.

ONNX Runtime's dynamic quantization uses one activation scale per batch, so an image's embedding would depend on the
other images in its batch. One scale per token is reproducible, and closer to float32.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

GRAPH_CONSTANTS = {
    "q_one": np.float32(1),
    "q_zero_point": np.uint8(128),
    "q_step": np.float32(1 / 127),
    "q_tiny": np.float32(1e-12),
    "q_rows": np.array([-1], np.int64),
}


def compute_weight_scales(weight: np.ndarray) -> np.ndarray:
    """Return the quantization scale of each column of `weight`, which has shape (inputs, outputs).

    It is the smallest at which no weight, and no sum of a pair of adjacent rows, exceeds 127 in magnitude. Without
    VNNI, a CPU adds products in pairs in 16 bits, which a larger sum could saturate.
    """
    pair_sums = weight[:-1:2] + weight[1::2]
    return np.maximum(np.abs(weight).max(axis=0), np.abs(pair_sums).max(axis=0, initial=0)).clip(min=1e-12) / 127


def quantize_linear_layers(model: onnx.ModelProto) -> None:
    """Replace each MatMul that has a constant 2-D weight with an int8 equivalent, in place."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    new_tensors, nodes = dict(GRAPH_CONSTANTS), []
    for node in graph.node:
        if node.op_type in ("Split", "Transpose") and all(name in weights for name in node.input):
            # Constant folding: attention packs three projections into one matrix, which the export splits at run time.
            parts = ReferenceEvaluator(node).run(
                None, {tensor_name: numpy_helper.to_array(weights[tensor_name]) for tensor_name in node.input}
            )
            weights |= {
                tensor_name: numpy_helper.from_array(np.asarray(part), tensor_name)
                for tensor_name, part in zip(node.output, parts, strict=True)
            }
            continue
        if node.op_type != "MatMul" or node.input[1] not in weights or len(weights[node.input[1]].dims) != 2:
            nodes.append(node)
            continue
        name = node.input[1]
        weight = numpy_helper.to_array(weights[name])
        scale = compute_weight_scales(weight)
        new_tensors[f"{name}_int8"] = np.rint(weight / scale).astype(np.int8)
        new_tensors[f"{name}_scale"] = scale.astype(np.float32)
        nodes += _build_int8_matmul(node.input[0], name, node.output[0])
    used_names = {name for node in nodes for name in node.input}
    initializers = [tensor for name, tensor in weights.items() if name in used_names]
    initializers += [
        numpy_helper.from_array(np.asarray(value), name) for name, value in new_tensors.items() if name in used_names
    ]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _build_int8_matmul(tokens: str, weight: str, output: str) -> list[onnx.NodeProto]:
    """Return the nodes that quantize `tokens` per token and multiply them by `weight`. Arguments are tensor names."""
    magnitude, max_magnitude, step, scale, inverse, scaled, quantized, product = (
        f"{output}_{name}" for name in ("size", "peak", "step", "scale", "inverse", "scaled", "rounded", "product")
    )
    operands = [quantized, f"{weight}_int8", "q_one", f"{weight}_scale", "q_zero_point"]
    return [
        helper.make_node("Abs", [tokens], [magnitude]),
        helper.make_node("ReduceMax", [magnitude, "q_rows"], [max_magnitude]),
        helper.make_node("Mul", [max_magnitude, "q_step"], [step]),
        helper.make_node("Add", [step, "q_tiny"], [scale]),
        helper.make_node("Reciprocal", [scale], [inverse]),
        helper.make_node("Mul", [tokens, inverse], [scaled]),
        helper.make_node("QuantizeLinear", [scaled, "q_one", "q_zero_point"], [quantized]),
        helper.make_node("MatMulIntegerToFloat", operands, [product], domain="com.microsoft"),
        helper.make_node("Mul", [product, scale], [output]),
    ]
