from pathlib import Path

import numpy as np
import pytest

import jssvm
from jssvm.cli import flags
from jssvm.cli.costs import priced
from jssvm.datasets import Dataset

TRAIN = "train --train=train.csv --labels=a,b,=c"
NUMBERED = Dataset([np.ones((3, 1))], [np.array([7, 8, 9])], "chain")


def test_the_flags_reach_the_saved_model(jssvm_command):
    costs = "--loss=hamming_count --cost=b:2,=c:3 --false_negative=4"
    assert jssvm_command(f"{TRAIN} {costs} --rescaling=slack --C=1 --tol=0.001 --model=m")[0] == 0
    model = jssvm.load("m")
    assert model.loss == jssvm.Hamming(count=True, cost=[1, 2, 3], false_negative=4)
    assert (model.rescaling, model.status_) == ("slack", "converged")


def test_classes_that_are_numbers_are_named_by_their_text(folder):
    Path("costs.csv").write_text("true, 9, 7\n7, 2, 0\n\n8, 1, 0.5\n")
    for flag, loss in [
        ("--cost_matrix=costs.csv", jssvm.CostMatrix({7: {9: 2, 7: 0}, 8: {9: 1, 7: 0.5}})),
        ("--false_positive=8:2", jssvm.Hamming(false_positive={8: 2})),
    ]:
        options = flags.parse([*TRAIN.split(), flag, "--C=10", "--class_weight=9:4"])[1]
        assert priced(options, NUMBERED) == {"loss": loss, "class_weight": {9: 4}}


@pytest.mark.parametrize(
    "text", [";9;7;\r\n;;;\r\n7;1.002,5;0;\r\n", "\ufeff\t9\t7\n \n7\t1002.5\t0\n"]
)
def test_a_cost_matrix_is_read_as_spreadsheets_save_it(folder, text):
    Path("costs.csv").write_text(text, encoding="utf-8")
    loss = priced({"cost_matrix": "costs.csv"}, NUMBERED)["loss"]
    assert loss == jssvm.CostMatrix(
        {7: {9: 1002.5, 7: 0}}, count=True
    )  # as "auto" counts a chain's


def test_a_name_may_have_a_comma_or_a_colon():
    options = flags.parse([*TRAIN.split(), '--cost="a,b:2", c:d:3'])[1]
    assert options["cost"] == {"a,b": 2, "c:d": 3}


@pytest.mark.parametrize(
    ("given", "table", "message"),
    [
        ("--cost=d:2", "", "cost names 'd', but the classes or labels are 'a', 'b', '=c'"),
        ("--cost=a", "", "--cost=a: expected a number"),
        ("--cost=a:2,b", "", "expected NAME:NUMBER"),
        ("--cost=a:2,a:3", "", "a name is given twice"),
        ("--class_weight=d:2", "", "'d', which is not a label"),
        ("--cost=2 --loss=f1", "", "--cost goes with --loss=hamming"),
        ("--cost=2 --cost_matrix=costs.csv", "", "leave out the other flags"),
        ("--cost_matrix=costs.csv", ",0,1\n0,0\n", "costs.csv: line 2: has 2 cells"),
        (
            "--cost_matrix=costs.csv",
            ",0,1\n0,0,x\n",
            "line 2, column '1': expected a number, not 'x'",
        ),
        ("--cost_matrix=costs.csv", ",0,1\n0,0,1\n0,0,2\n", "two rows"),
        ("--cost_matrix=costs.csv", "Costs,,\n,0,1\n0,0,1\n", "remove any title"),
        ("--cost_matrix=costs.csv", ",0,1\n0,2,1\n", "costs.csv: the right answer must cost 0"),
        ("--cost_matrix=absent.csv", "", "absent.csv"),
    ],
)
def test_bad_costs_get_one_line(jssvm_command, given, table, message):
    Path("costs.csv").write_text(table)
    status, _, err = jssvm_command(f"{TRAIN} --C=10 --tol=0.001 {given}")
    assert status in (1, 2) and message in err and err.count("\n") == 1
