import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.errors import InputError
from gpdask.genetics.deregression import deregress
from tests.genetics.test_pedigree import random_table, tabular

TRIO = pd.DataFrame({"id": ["s", "d", "calf"], "ebv": [10, 2, 15], "reliability": [0.97, 0.36, 0.68]})
PARENTS = pd.DataFrame({"id": ["calf"], "sire": ["s"], "dam": ["d"]})
CALF = TRIO[2:].assign(sire_ebv=10, dam_ebv=2, sire_reliability=0.97, dam_reliability=0.36)


def test_jairath_returns_the_records_that_blup_was_given():
    table, rng = random_table(250, 5), np.random.default_rng(1)
    a, ratio = tabular(table, table["id"]), 0.7 / 0.3
    erc = rng.uniform(0.5, 40, 250) * (rng.random(250) < 0.6)
    own = erc > 0
    records = rng.normal(100, 10, own.sum())
    v_inverse = np.linalg.inv(a[np.ix_(own, own)] + np.diag(ratio / erc[own]))
    mean = (v_inverse @ records).sum() / v_inverse.sum()
    proofs = pd.DataFrame(
        {"id": table["id"], "ebv": mean + a[:, own] @ v_inverse @ (records - mean), "n": erc}
    )
    result = deregress(proofs, heritability=0.3, pedigree=table, erc="n")
    np.testing.assert_allclose(result["drp"][own], records, atol=1e-8)
    np.testing.assert_allclose(result["weight"][own], erc[own] / ratio)
    assert set(result["note"][~own]) == {"no information of its own"}
    assert result["drp"][~own].isna().all()


def test_without_an_erc_the_reliability_is_kept():
    result = deregress(TRIO, heritability=0.25, pedigree=PARENTS)
    np.testing.assert_allclose(result["reliability"], TRIO["reliability"])
    np.testing.assert_allclose(result["erc"], [97, 3 * 0.36 / 0.64, 3 * 0.68 / 0.32])


def test_a_small_erc_is_filtered_without_changing_the_others():
    everyone = deregress(TRIO, heritability=0.25, pedigree=PARENTS)
    filtered = deregress(TRIO, heritability=0.25, pedigree=PARENTS, min_erc=2)
    assert filtered["note"].tolist() == ["", "ERC below 2", ""]
    pd.testing.assert_frame_equal(filtered.drop(1), everyone.drop(1))


@pytest.mark.parametrize(
    ("proofs", "options"), [(CALF, {}), (TRIO, {"pedigree": PARENTS, "method": "garrick"})]
)
def test_garrick_gives_the_worked_example(proofs, options):
    calf = deregress(proofs, heritability=0.25, **options).iloc[-1]
    numbers = calf[["erc", "drp", "reliability", "weight"]].to_numpy(float)
    np.testing.assert_allclose(numbers, [5.0763, 25.6377, 0.62854, 2.7498], atol=5e-5)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.floats(0.05, 0.9), st.floats(0.1, 50), st.floats(0.1, 50), st.floats(-20, 20), st.floats(-20, 20))
def test_garrick_undoes_the_equations_of_a_parent_average_and_its_offspring(
    h2, z_parents, z_own, y_parents, y
):
    ratio = (1 - h2) / h2
    inverse = np.linalg.inv([[z_parents + 4 * ratio, -2 * ratio], [-2 * ratio, z_own + 2 * ratio]])
    average, ebv = inverse @ [z_parents * y_parents, z_own * y]
    parent = 2 * (0.5 - ratio * inverse[0, 0])
    proofs = CALF.assign(ebv=ebv, reliability=1 - ratio * inverse[1, 1], sire_ebv=average, dam_ebv=average)
    result = deregress(proofs.assign(sire_reliability=parent, dam_reliability=parent), heritability=h2)
    np.testing.assert_allclose(result.loc[0, ["erc", "drp"]].to_numpy(float), [z_own, y], atol=1e-6)


def test_animals_with_nothing_to_deregress_are_noted(caplog):
    proofs = pd.concat([CALF] * 4).assign(
        id=list("abcd"), ebv=[15, 6, None, 1], reliability=[0.68, 0.3, 0.5, None]
    )
    notes = deregress(proofs, heritability=0.25)["note"].tolist()
    assert notes == ["", "no information of its own", "no breeding value", "no reliability or ERC"]
    assert "3 of 4 animals get no proof" in caplog.text


def test_an_index_needs_its_base_for_unknown_parents():
    options = {"heritability": 0.25, "pedigree": PARENTS, "method": "garrick"}
    index = TRIO.assign(ebv=TRIO["ebv"] + 100)
    with pytest.raises(InputError, match="--base"):
        deregress(index, **options)
    np.testing.assert_allclose(
        deregress(index, base=100, **options)["drp"], deregress(TRIO, **options)["drp"] + 100
    )


@pytest.mark.parametrize(
    ("proofs", "options", "message"),
    [
        (TRIO, {}, "sire_ebv.*--pedigree"),
        (TRIO, {"method": "jairath"}, "needs a pedigree"),
        (TRIO, {"method": "vanraden"}, "jairath or garrick"),
        (CALF, {"heritability": 25}, "between 0 and 1"),
        (CALF.assign(reliability=68), {}, "row 1: reliability is 68.*percentages"),
        (CALF.drop(columns="dam_ebv"), {}, "no column 'dam_ebv'"),
        (CALF.assign(reliability=0.1), {}, "No animal"),
        (TRIO.assign(id=["x", "y", "z"]), {"pedigree": PARENTS}, "is in the pedigree"),
    ],
)
def test_bad_input_names_its_mend(proofs, options, message):
    with pytest.raises(InputError, match=message):
        deregress(proofs, **{"heritability": 0.25} | options)
