import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.errors import InputError
from gpdask.genetics.pedigree import read_pedigree


def random_table(n, seed, unknown=0.15, reach=30):
    rng = np.random.default_rng(seed)
    names = [f"a{k}" for k in rng.permutation(n)]

    def parent(i, sex):
        choices = range(sex, i, 2)[-reach:]
        return names[rng.choice(choices)] if choices and rng.random() > unknown else "0"

    return pd.DataFrame(
        [(names[i], parent(i, 0), parent(i, 1)) for i in range(n)], columns=["id", "sire", "dam"]
    )


def tabular(table, ids):
    """A by the tabular method, from a table that has parents first."""
    place = {name: i for i, name in enumerate(table["id"])}
    a = np.zeros((len(table) + 1,) * 2)
    for i, (sire, dam) in enumerate(zip(table["sire"], table["dam"], strict=True)):
        s, d = place.get(sire, -1), place.get(dam, -1)
        a[i, :i] = a[:i, i] = (a[s, :i] + a[d, :i]) / 2
        a[i, i] = 1 + a[s, d] / 2
    order = [place[name] for name in ids]
    return a[np.ix_(order, order)]


def links(pedigree):
    names = np.append(pedigree.ids, "0")
    return {
        name: (names[s], names[d])
        for name, s, d in zip(pedigree.ids, pedigree.sire, pedigree.dam, strict=True)
    }


def from_text(tmp_path, text):
    (tmp_path / "pedigree.txt").write_text(text)
    return read_pedigree(tmp_path / "pedigree.txt")


@settings(deadline=None, max_examples=30, derandomize=True)
@given(st.integers(1, 120), st.integers(0, 999), st.sampled_from([0, 0.2, 0.7]), st.sampled_from([1, 4, 60]))
def test_inbreeding_a_and_its_inverse_match_the_tabular_method(n, seed, unknown, reach):
    table = random_table(n, seed, unknown, reach)
    pedigree = read_pedigree(table.sample(frac=1, random_state=seed))
    a = tabular(table, pedigree.ids)
    assert (np.maximum(pedigree.sire, pedigree.dam) < np.arange(n)).all()
    np.testing.assert_allclose(pedigree.inbreeding, a.diagonal() - 1, atol=1e-12)
    np.testing.assert_allclose(pedigree.multiply(np.eye(n)), a, atol=1e-12)
    inverse = pedigree.a_inverse()  # its entries, and their rounding, grow as inbreeding nears 1
    np.testing.assert_allclose(inverse @ a, np.eye(n), atol=1e-13 * inverse.max())


def test_inbreeding_with_hundreds_of_sires_in_a_generation():
    table = random_table(1500, 1, unknown=0.05, reach=300)
    pedigree = read_pedigree(table)
    np.testing.assert_allclose(pedigree.inbreeding, tabular(table, pedigree.ids).diagonal() - 1, atol=1e-12)


def test_selfing_halves_heterozygosity(tmp_path, caplog):
    pedigree = from_text(tmp_path, "id sire dam\nb a a\nc b b\n")
    assert pedigree.inbreeding.tolist() == [0, 0.5, 0.75]
    assert "both as a sire and as a dam" in caplog.text


def test_row_order_and_rows_for_founders_change_nothing():
    table = random_table(200, 2)
    parents = table["id"].isin([*table["sire"], *table["dam"]])
    fewer = table[~(parents & (table["sire"] == "0") & (table["dam"] == "0"))]
    assert len(fewer) < len(table)
    assert read_pedigree(fewer.sample(frac=1, random_state=1)).digest == read_pedigree(table).digest
    assert read_pedigree(table.assign(dam="0")).digest != read_pedigree(table).digest


@pytest.mark.parametrize(
    "text", ["id,sire,dam\ncalf,,cow\ncow,NA,gran\n", "animal mother\ncalf cow\ncow gran\n"]
)
def test_a_line_of_dams_is_related(tmp_path, text):
    pedigree = from_text(tmp_path, text)
    assert pedigree.ids.tolist() == ["gran", "cow", "calf"]
    assert pedigree.multiply([1, 0, 0]).tolist() == [1, 0.5, 0.25]


@pytest.mark.parametrize(
    "text",
    [
        "Born;Mother;Indiv;Father\n2001;02;03;01\n2003;unknown;04;03\n",
        "id\tpar1\tpar2\n04\t03\t-1\n03\t01\t02\n03\t01\t02\n",
        " 03   01   02\n 04   03   000\n",
        "03,01,02,2001\n04,03,0,2003\n",
    ],
)
def test_columns_and_unknown_parents_as_people_write_them(tmp_path, text):
    expected = {"01": ("0", "0"), "02": ("0", "0"), "03": ("01", "02"), "04": ("03", "0")}
    assert links(from_text(tmp_path, text)) == expected


@pytest.mark.parametrize("mark", [" ", ","])
def test_a_file_without_a_header_is_read_whole_or_refused(tmp_path, mark):
    rows = "ID7 ID5 ID6\nID5 ID1 ID2\nID6 ID1 ID3\nID1 0 0\nID2 0 0\n".replace(" ", mark)
    try:
        assert links(from_text(tmp_path, rows))["ID7"] == ("ID5", "ID6")
    except InputError as error:
        assert "Add a header" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id sire dam\nc a b\nd a b\nc a x\n", "different parents in .*line 2; .*line 4"),
        ("id vater dam\nc a b\n", "header with id, sire and dam"),
        ("id sire dam\nc a b\n0 a b\n", "line 3: the ID '0'"),
        ("id sire dam\nc a b\nd 2.76E+14 b\n", "line 3.*scientific notation"),
    ],
)
def test_a_pedigree_that_cannot_be_trusted_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


def test_every_loop_is_printed_without_the_animals_around_it(tmp_path):
    with pytest.raises(InputError) as error:
        from_text(tmp_path, "id sire dam\nkid A 0\nA B old\nB C 0\nC A 0\nD 0 D\n")
    first, second = str(error.value).split("Loop")[1:]
    assert all(link in first for link in ("line 3: A has the sire B", "B has the sire C", "C has the sire A"))
    assert "line 6: D has the dam D" in second
    assert "kid" not in first + second and " old" not in first + second


def test_pruning_and_adding_founders_keep_relationships():
    table = random_table(150, 3)
    chosen = table["id"].to_numpy(object)[[40, 70, 90]]
    pedigree = read_pedigree(table).ancestors_of(chosen).including(["new", chosen[0], "new"])
    assert len(pedigree) < 92
    at = pedigree.index([*chosen, "new"])
    a = pedigree.multiply(np.eye(len(pedigree)))[np.ix_(at, at)]
    np.testing.assert_allclose(a[:3, :3], tabular(table, chosen))
    assert a[3].tolist() == [0, 0, 0, 1]
    with pytest.raises(InputError, match="lacks 'stranger'"):
        pedigree.index(["stranger"])


def test_values_extend_to_relatives_by_their_conditional_expectation():
    table, rng = random_table(300, 4), np.random.default_rng(0)
    ids = rng.permutation(table["id"].to_numpy(object))
    pedigree, a, u = read_pedigree(table), tabular(table, ids), rng.normal(size=80)
    solved = np.linalg.solve(a[:80, :80], u)
    np.testing.assert_allclose(pedigree.solve(ids[:80], u), solved, atol=1e-9)
    extended = pedigree.extend([*ids[:80], "outsider"], np.append(u, 7), [*ids, "stranger", "outsider"])
    np.testing.assert_allclose(extended, [*(a[:, :80] @ solved), 0, 7], atol=1e-9)


def test_the_hinterwald_loops_are_named(reference):
    with pytest.raises(InputError, match="276000811476506 has the dam 276000811476506") as error:
        read_pedigree(reference / "hinterwald_pedigree" / "pedigree.tsv")
    assert sorted(loop.count(" has the ") for loop in str(error.value).split("Loop")[1:]) == [1, 4]


@pytest.mark.parametrize(
    "name",
    [
        "data/cattle_synbreed/pedigree.tsv",
        "data/holstein_milk_records/pedigree.tsv",
        "formats/blupf90/rawpedigree6.txt",
    ],
)
def test_real_pedigrees_invert(reference, name):
    pedigree = read_pedigree(reference.parent / name)
    x = np.random.default_rng(0).normal(size=len(pedigree))
    np.testing.assert_allclose(pedigree.a_inverse() @ pedigree.multiply(x), x, atol=1e-9)
