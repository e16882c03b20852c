from importlib.util import find_spec

import pytest

from lockmatrix.stack.decoding import allocate_bitmask, apply_bitmask

if find_spec("xgrammar"):
    import torch

pytestmark = pytest.mark.needs("xgrammar")


def finite(logits):
    return [row.isfinite().nonzero().flatten().tolist() for row in logits]


@pytest.fixture
def bitmask():
    bitmask = allocate_bitmask(3, 40)
    bitmask[:] = torch.tensor([[0b101, 0], [-(2**31), 1], [0, -1]], dtype=torch.int32)
    return bitmask


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_each_row_gets_its_own_mask(bitmask, dtype):
    logits = torch.ones(3, 40, dtype=getattr(torch, dtype))
    apply_bitmask(logits, bitmask)
    assert finite(logits) == [[0, 2], [31, 32], list(range(32, 40))]
    assert set(logits.flatten().tolist()) == {1, float("-inf")}


def test_padding_is_forbidden_in_the_chosen_rows_only(bitmask):
    logits = torch.ones(4, 100)
    apply_bitmask(logits, bitmask, rows=(2, 0), vocab_size=34)
    assert finite(logits) == [[0, 2], list(range(100)), [32, 33], list(range(100))]


def test_columns_beyond_the_mask_are_forbidden_by_default(bitmask):
    logits = torch.ones(3, 100)
    apply_bitmask(logits, bitmask)
    assert finite(logits)[2] == list(range(32, 64))


def test_no_rows_means_no_change(bitmask):
    logits = torch.ones(3, 100)
    apply_bitmask(logits, bitmask, rows=[])
    assert logits.isfinite().all()


def test_a_view_of_the_last_position_is_masked_in_place(bitmask):
    logits = torch.ones(3, 2, 40)
    apply_bitmask(logits[:, -1], bitmask)
    assert logits[:, 0].isfinite().all()
    assert finite(logits[:, -1])[:2] == [[0, 2], [31, 32]]


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((40,), {}, "two dimensions"),
        ((2, 40), {}, "2 rows and the bitmask has 3"),
        ((4, 40), {"rows": [3]}, "row 3 is outside"),
        ((3, 40), {"rows": [-1]}, "row -1 is outside"),
        ((3, 40), {"rows": [1, 1]}, "must not repeat"),
        ((3, 40), {"vocab_size": 41}, "cover 40 tokens"),
    ],
)
def test_what_would_corrupt_memory_is_refused(bitmask, shape, options, message):
    with pytest.raises(ValueError, match=message):
        apply_bitmask(torch.ones(shape), bitmask, **options)


def test_rows_that_are_not_contiguous_are_refused(bitmask):
    with pytest.raises(ValueError, match="contiguous"):
        apply_bitmask(torch.ones(40, 3).T, bitmask)
