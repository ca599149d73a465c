import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpdask.report.axis import GenomeAxis, Thinning


def test_chromosomes_run_in_natural_order_with_unplaced_variants_last():
    axis = GenomeAxis(
        np.array(["X", "chr10", "0", "chr2", "chr2", "chr10"], object), np.array([5, 7, 3, 90, 10, 0])
    )
    assert axis.order.tolist() == [4, 3, 1, 0, 2, 5]
    assert [stretch.name for stretch in axis.stretches] == ["chr2", "chr10", "X", "Un"]
    assert axis.x[1] - axis.x[0] == 80


@given(
    st.lists(st.tuples(st.sampled_from(["0", "1", "2", "X"]), st.integers(0, 10**8)), min_size=1), st.data()
)
def test_a_close_up_holds_its_variant_and_stays_on_one_chromosome(places, data):
    chromosome, position = np.array([c for c, _ in places], object), np.array([p for _, p in places])
    axis, top = GenomeAxis(chromosome, position), data.draw(st.integers(0, len(places) - 1))
    near, stretch = axis.around(top)
    assert (np.diff(axis.x) >= 0).all() and near.start <= top < near.stop
    assert ((axis.x[near] > stretch.start) & (axis.x[near] < stretch.stop)).all()
    assert not stretch.placed or set(chromosome[axis.order[near]]) == {stretch.name}


@given(st.integers(1, 3000), st.integers(1, 50), st.integers(0, 100))
def test_thinning_keeps_each_columns_extremes(count, columns, seed):
    rng = np.random.default_rng(seed)
    x, values = np.sort(rng.random(count) ** 3), rng.normal(size=count)
    values[rng.random(count) < 0.2] = np.nan
    column = np.minimum((x - x[0]) / (np.ptp(x) or 1) * columns, columns - 1).astype(int)
    groups = [np.append(values[column == k], 0) for k in np.unique(column)]
    low, high = Thinning(x, columns).extremes(values)
    assert low.tolist() == [np.nanmin(group) for group in groups]
    assert high.tolist() == [np.nanmax(group) for group in groups]
