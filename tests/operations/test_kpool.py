"""The k-pool expansion against a worked example, and packed against plain."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

SLOTS = 5
ROW = st.lists(st.integers(-2, 40), min_size=SLOTS, max_size=SLOTS)
REQUESTS = st.lists(st.tuples(st.integers(0, 999), st.lists(ROW, max_size=3)), min_size=1, max_size=4)


def test_pools_expand_and_the_tail_follows_each_requests_length_past_an_empty_request(built_in):
    expand = built_in("kpool_expand_topk")
    arrays = np.array([[2, -1], [0, 1]], "i4"), np.array([0, 1, 1, 2], "u4"), np.array([9, 99, 5], "u4")
    assert expand(*arrays, 3).tolist() == [[6, 7, 8, -1, -1, -1], [0, 1, 2, 3, 4, 5]]
    assert expand(*arrays, 3, True).tolist() == [[6, 7, 8, -1, -1, -1, 9, -1], [0, 1, 2, 3, 4, 5, -1, -1]]
    assert expand(*arrays, 3, True, True)[0].tolist() == [6, 7, 8, 9, -1, -1, -1, -1]


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(requests=REQUESTS, kpool=st.sampled_from([3, 4]))
def test_packed_and_plain_rows_hold_the_same_positions(built_in, requests, kpool):
    pool_ids = np.array([row for _, rows in requests for row in rows], "i4").reshape(-1, SLOTS)
    offsets = np.cumsum([0, *(len(rows) for _, rows in requests)], dtype="i4")
    lengths = np.array([length for length, _ in requests], "i4")
    plain, packed = (
        built_in("kpool_expand_topk")(pool_ids, offsets, lengths, kpool, True, each) for each in (False, True)
    )
    for ids, plain_row, packed_row in zip(pool_ids, plain, packed, strict=True):
        assert packed_row[packed_row >= 0].tolist() == plain_row[plain_row >= 0].tolist()
        end = (np.flatnonzero(ids >= 0).max(initial=-1) + 1) * kpool
        assert packed_row[end : end + kpool - 1].tolist() == plain_row[SLOTS * kpool :].tolist()
