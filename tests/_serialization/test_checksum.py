"""A damaged file, or another program's pickle, raises `ValueError`."""

import io
import pickle

import numpy as np
import pytest

import rocformula as rf


@pytest.fixture(scope="module")
def content():
    rf.accuracy([1, 2, 4, 6, 3, 5, 7, 8], [0, 0, 0, 0, 1, 1, 1, 1]).save(file := io.BytesIO())
    return file.getvalue()


def flip_bit(content, bit_index):
    damaged = bytearray(content)
    damaged[bit_index // 8] ^= 1 << bit_index % 8
    return bytes(damaged)


def test_load_any_flipped_bit_raises(content):
    n_bits = 8 * len(content)
    interior = np.random.default_rng(0).integers(8 * 11, n_bits, size=300).tolist()
    # The first 11 bytes are pickle's protocol number and frame length, which affect no value.
    for bit_index in [*range(8 * 11, 8 * 160), *interior, *range(n_bits - 8 * 16, n_bits)]:
        with pytest.raises(ValueError, match="damaged"):
            rf.load(io.BytesIO(flip_bit(content, bit_index)))


def test_pickle_load_verifies_checksum(content):
    assert pickle.loads(content).hum == 13 / 16
    with pytest.raises(ValueError, match="does not match its checksum"):
        pickle.loads(flip_bit(content, 4 * len(content)))


@pytest.mark.parametrize("length", [1, 2, 50, -200, -1])
def test_load_truncated_file_raises(content, length):
    with pytest.raises(ValueError, match="damaged"):
        rf.load(io.BytesIO(content[:length]))


@pytest.mark.parametrize(
    "foreign",
    [
        b"\x80\x02cabsent_package.models\nForest\n)\x81.",
        b"\x80\x02cnumpy\nAbsentClass\n)\x81.",
        pickle.dumps({"weights": np.ones(3)}),
    ],
)
def test_load_foreign_pickle_raises(foreign):
    with pytest.raises(ValueError, match="is not a result saved by rocformula"):
        rf.load(io.BytesIO(foreign))
