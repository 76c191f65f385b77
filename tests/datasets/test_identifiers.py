import numpy as np
import pytest

from jssvm.datasets import read

ROWS = 60
RANDOM = np.random.default_rng(0)
SCATTERED = RANDOM.choice(10**6, ROWS, replace=False)


def table(name, values):
    rows = (f"{value},{row % 3},{row % 2}\n" for row, value in enumerate(values))
    return f"{name},x,y\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ticket", range(9000, 9004)),
        ("index", range(4)),
        ("id", [1, 2, 2, 3]),
        ("id", [1, "", 2, 3]),
        ("id", ["a1", "a2", "a2", "a3"]),
        *((name, SCATTERED) for name in ("OrderNo", "order_no", "Case #", "userID", "id_user")),
        *((name, SCATTERED) for name in ("customerid", "PATIENTID", "Kundennummer", "sku")),
        ("ticket", [9000, 9001]),
        ("ticket", np.repeat(range(9000, 9020), 3)),
        ("Beleg", 9000 + np.cumsum(np.arange(20) % 7 + 3)),
        ("OrderNo", ["1001A", 1002, 1003, 1004]),
        ("patient_id", np.repeat(SCATTERED[:20], 3)),
        ("Beleg", range(9000, 9004)),
        ("Beleg", range(ROWS, 0, -1)),
        ("Beleg", RANDOM.permutation(80)[:ROWS] + 9000),
        ("Konto", SCATTERED + 4 * 10**15),
    ],
)
def test_an_identifier_is_left_out_and_named(write, name, values):
    with pytest.warns(UserWarning, match=f"left out identifiers: '{name}'"):
        assert read(write("a.csv", table(name, values)), labels="y").feature_names == ["x"]


def test_hashes_are_left_out_though_one_has_only_digits(write):
    hashes = ["12345678", *(f"{number:04x}a7f{number % 10}c" for number in SCATTERED)]
    with pytest.warns(UserWarning, match="left out column 'commit'"):
        assert read(write("a.csv", table("commit", hashes)), labels="y").feature_names == ["x"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, range(1960, 1960 + ROWS)) for name in ("year", "Baujahr")),
        *((name, range(100, 100 + ROWS)) for name in ("price", "unitPrice", "age")),
        *((name, SCATTERED) for name in ("price", "Umsatz", "paid", "num_views", "price_index")),
        ("Umsatz", np.sort(SCATTERED)),
        ("pulse", RANDOM.integers(50, 120, ROWS)),
        ("index", np.arange(ROWS) / 2),
        ("store_id", np.arange(ROWS) % 3),
        ("floor_number", np.arange(ROWS) % 12),
    ],
)
def test_a_quantity_stays(write, name, values):
    data = read(write("a.csv", table(name, values)), labels="y")
    assert (data.feature_names, data.X[:, 0].tolist()) == ([name, "x"], list(values))


@pytest.mark.filterwarnings("error")
def test_keep_makes_it_a_feature(write):
    data = read(write("a.csv", table("step", range(ROWS))), labels="y", keep="step")
    assert data.X[:, 0].tolist() == list(range(ROWS))
