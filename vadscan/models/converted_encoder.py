"""The encoder for open_clip models and video networks, which are converted to ONNX for the CPU."""

import functools
from collections.abc import Sequence

from vadscan.models import image_encoder, text_encoder
from vadscan.models.base import Encoder
from vadscan.models.devices import Device, GpuModel

GPU_BATCH_SIZE = 32  # crops per request to the inference server


class ConvertedEncoder(Encoder):
    def is_supported(self) -> bool:
        return True  # Conversion reports a model that it cannot load.

    @property
    def gpu_model(self) -> GpuModel:
        return GpuModel(self.model, "vadscan.models.torch_encoders:load_encoder_with_metadata")

    def prepare(self) -> str:
        return image_encoder.ensure_encoder_converted(self.model)[1].precision

    def load_image_encoder(self, device: Device) -> image_encoder.ImageEncoder:
        if not device.client:
            return image_encoder.load_cpu_encoder(self.model)
        metadata = device.client.metadata[self.gpu_model]
        return image_encoder.ImageEncoder(
            functools.partial(device.client.run_model, self.gpu_model),
            batch_size=max(1, GPU_BATCH_SIZE // metadata["frame_count"]),
            precision="float16",
            **metadata,
        )

    def embed_texts(self, texts: Sequence[str]) -> text_encoder.TextEmbeddings:
        return text_encoder.embed_texts(self.model, texts)
