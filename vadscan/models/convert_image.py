"""Convert an image encoder to ONNX, in int8 if that gives accurate results on this CPU."""

from pathlib import Path

import onnx
import torch

from vadscan.models.calibration import MIN_MEAN_COSINE, generate_calibration_images
from vadscan.models.image_encoder import ConversionResult, open_session
from vadscan.models.isolation import print_step
from vadscan.models.quantization import quantize_linear_layers
from vadscan.models.torch_encoders import load_torch_image_encoder
from vadscan.utils.errors import VadscanError
from vadscan.utils.files import write_bytes

MAX_ONNX_BYTES = 2_000_000_000  # Size limit of a single ONNX file.


def export_onnx(
    module: torch.nn.Module, example_input: torch.Tensor, input_name: str, dynamic_axis_count: int
) -> onnx.ModelProto:
    """Export `module` to ONNX. The first `dynamic_axis_count` axes of its input may have any length."""
    dynamic_shapes = [dict.fromkeys(range(dynamic_axis_count), torch.export.Dim.DYNAMIC)]
    program = torch.onnx.export(
        module,
        (example_input,),
        input_names=[input_name],
        dynamic_shapes=dynamic_shapes,
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def convert_image_encoder(name: str, output_path: Path) -> ConversionResult:
    """Write the encoder `name` to `output_path` in int8, or in float32 if int8 does not reach MIN_MEAN_COSINE."""
    print_step(1, 3, "loading")
    encoder = load_torch_image_encoder(name)
    validation_images = generate_calibration_images(
        max(3, 8 // encoder.frame_count), encoder.input_size, seed=1, frame_count=encoder.frame_count
    )
    with torch.no_grad():
        expected = encoder(torch.from_numpy(validation_images)).numpy()
    encoder.apply_smoothquant(torch.from_numpy(generate_calibration_images(6, encoder.input_size, seed=0)))
    # The example's dimensions all differ, so that the exporter does not unify two dynamic axes.
    patch_size = encoder.patch_size or 0
    example_input = torch.from_numpy(validation_images[:3, : validation_images.shape[1] - patch_size].copy())
    for precision in ("int8", "float32"):
        print_step(2, 3, f"converting to {precision}")
        model = export_onnx(encoder, example_input, "pictures", dynamic_axis_count=3 if encoder.patch_size else 1)
        if precision == "int8":
            quantize_linear_layers(model)
        if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > MAX_ONNX_BYTES:
            break
        serialized = model.SerializeToString()
        del model
        print_step(3, 3, "checking")
        actual = open_session(serialized).run(None, {"pictures": validation_images})[0]
        if (cosine := float((actual * expected).sum(axis=1).mean())) >= MIN_MEAN_COSINE:
            write_bytes(output_path, serialized)
            return ConversionResult(encoder.input_size, encoder.patch_size, precision, cosine, encoder.frame_count)
    raise VadscanError(f"model {name} has no form under 2 GB that gives the same results in ONNX Runtime as in torch")
