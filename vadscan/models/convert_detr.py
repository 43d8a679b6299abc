"""Convert DETR to int8 ONNX, with weights in a reduced (7-bit) range that every CPU accumulates without saturation."""

import gc
import json
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization

from vadscan.models.calibration import generate_calibration_images
from vadscan.models.convert_image import export_onnx
from vadscan.models.detr import INPUT_SIZE, preprocess_image
from vadscan.models.image_encoder import open_session
from vadscan.models.isolation import print_step
from vadscan.models.quantization import quantize_linear_layers
from vadscan.models.torch_detector import load_torch_detector
from vadscan.utils.files import write_atomically

BACKBONE_OP_TYPES = ("Conv", "Relu", "Add", "MaxPool")


def convert_detector(name: str, output_path: Path) -> None:
    print_step(1, 3, "loading")
    detector, metadata = load_torch_detector(name)
    print_step(2, 3, "converting")
    model = export_onnx(
        detector,
        torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8),
        "pictures",
        dynamic_axis_count=0,
    )
    quantize_linear_layers(model)
    onnx.helper.set_model_props(model, {"labels": json.dumps(metadata["labels"])})
    print_step(3, 3, "calibrating")
    with write_atomically(output_path) as temporary_path:
        # Graph optimization folds each normalization into its convolution.
        open_session(model.SerializeToString(), optimized_model_path=temporary_path)
        del detector, model
        gc.collect()
        _quantize_backbone(temporary_path)


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._images = iter(generate_calibration_images(8, INPUT_SIZE, seed=0))

    def get_next(self) -> dict | None:
        return next(({"pictures": preprocess_image(image)[None]} for image in self._images), None)


def _quantize_backbone(model_path: Path) -> None:
    """Statically quantize the convolutional backbone in the file `model_path`, in place.

    Convolutions need fixed activation scales. The effect on a detection is about that of shifting the crop by one
    pixel.
    """
    model = onnx.load(model_path, format="protobuf")
    producers = {name: node for node in model.graph.node for name in node.output}
    backbone_node_names = set()
    pending_nodes = [node for node in model.graph.node if node.op_type == "Conv"]
    while pending_nodes:
        if (node := pending_nodes.pop()).op_type in BACKBONE_OP_TYPES and node.name not in backbone_node_names:
            backbone_node_names.add(node.name)
            pending_nodes += [producers[name] for name in node.input if name in producers]
    quantization.quantize_static(
        model,
        model_path,
        _CalibrationReader(),
        op_types_to_quantize=list(BACKBONE_OP_TYPES),
        nodes_to_quantize=list(backbone_node_names),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
