import numpy as np
import pytest

from vadscan.models.quantization import compute_weight_scales


@pytest.mark.parametrize("row_count", [1, 2, 7, 768])
def test_int8_product_pairs_cannot_overflow_16_bits(row_count):
    weight = np.random.default_rng(row_count).standard_t(3, (row_count, 500)).astype(np.float32)
    quantized = np.pad(np.rint(weight / compute_weight_scales(weight)), ((0, row_count % 2), (0, 0)))
    max_magnitudes = np.maximum(np.abs(quantized[::2] + quantized[1::2]).max(axis=0), np.abs(quantized).max(axis=0))
    assert np.abs(quantized).max() <= 127
    assert (255 * max_magnitudes < 2**15).all()
    assert (max_magnitudes >= 126).all()  # The full int8 range is used.
