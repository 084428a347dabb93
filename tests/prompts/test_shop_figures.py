"""The figures that the README gives for our own shop. A change that lowers them should be a decision."""

import pytest

from benchmarks.apps import SHOP, TERMS, play


@pytest.mark.parametrize(
    ("budget", "terms", "least_right", "most_misleading", "most_bill"),
    [
        ("auto", "90", 97, 0, 760),
        ("auto", "none", 94, 0, 2070),
        (600, "none", 31, 1, 600),
        (1000, "none", 76, 1, 1000),
        (1500, "none", 90, 0, 1500),
        (2500, "none", 98, 0, 2500),
    ],
)
async def test_the_shop_is_answered_as_well_as_we_say(
    tmp_path, budget, terms, least_right, most_misleading, most_bill
):
    found = await play(SHOP, tmp_path, {"budget": budget}, TERMS[terms])
    assert found["right"] >= least_right
    assert found["misleading"] <= most_misleading
    assert found["bill"] <= most_bill
