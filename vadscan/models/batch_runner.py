"""Half-precision inference at a few fixed batch sizes, replayed from CUDA graphs where there are any."""

from collections.abc import Callable

import numpy as np
import torch

BATCH_SIZES = (2, 8, 32)  # A batch is padded to one of these, since each new shape costs about 160 ms.


class BatchRunner:
    """Runs a module that maps uint8 images (batch, height, width, 3) to a tensor with one row per image."""

    def __init__(self, module: torch.nn.Module, device: str) -> None:
        self._module, self._device = module.to(device, torch.float16), device
        self._functions: dict[tuple[int, ...], tuple[torch.Tensor, Callable[[], torch.Tensor]]] = {}
        # Graphs can share their memory, since each one's output is copied before the next one runs.
        self._memory_pool = torch.cuda.graph_pool_handle() if device == "cuda" else None

    @torch.no_grad()
    def run_batch(self, images: np.ndarray) -> np.ndarray:
        """Return the float32 outputs for any number of `images`."""
        outputs = []
        for batch in torch.from_numpy(images).split(BATCH_SIZES[-1]):
            shape = (next(size for size in BATCH_SIZES if size >= len(batch)), *batch.shape[1:])
            if shape not in self._functions:
                inputs = torch.zeros(shape, dtype=torch.uint8, device=self._device)
                self._functions[shape] = inputs, self._build_function(inputs)
            inputs, function = self._functions[shape]
            inputs[: len(batch)] = batch
            outputs.append(function()[: len(batch)].cpu().float().numpy())
        if not np.isfinite(result := np.concatenate(outputs)).all():
            raise RuntimeError("an output overflowed in half precision")
        return result

    def _build_function(self, inputs: torch.Tensor) -> Callable[[], torch.Tensor]:
        """Return a function that runs the module on the current contents of `inputs`."""
        if self._memory_pool is None:
            return lambda: self._module(inputs)
        self._module(inputs)  # cuBLAS and cuDNN cannot initialize during a capture.
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the current stream, which a failed capture does not.
            with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, self._memory_pool):
                outputs = self._module(inputs)
        except RuntimeError:  # A module that synchronizes with the host cannot be captured.
            self._memory_pool = None
            return self._build_function(inputs)

        def replay_graph() -> torch.Tensor:
            graph.replay()
            return outputs

        return replay_graph
