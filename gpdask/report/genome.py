"""SNP effects and PIPs along the genome, with a close-up of each trait's top region."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpdask.data.chromosomes import chromosome_key
from gpdask.report.axis import GenomeAxis, Thinning
from gpdask.report.blocks import Blocks, Figure, averaged, method_colours
from gpdask.report.canvas import MUTED, RULE, WASH, Sheet, label, tick_text
from gpdask.study.results import Results

_COLUMNS = 900
_THIN = 0.72  # points: three pixels
_LANE = 0.58  # inches
_FOOT, _HEAD = 0.08, 0.72  # the part of a lane that its values fill; its name is above


class _Lane(NamedTuple):
    """One method's values, in the axis's order. Lanes share one panel, since panels are slow to make."""

    name: str
    colour: str
    values: np.ndarray
    low: float
    high: float

    def height(self, values: np.ndarray | float, number: int) -> np.ndarray:
        return np.asarray(np.interp(values, (self.low, self.high), (_FOOT, _HEAD)) - number - 1)


def genome_figures(results: Results) -> Blocks:
    snps = results.snps
    axis = GenomeAxis(snps["chromosome"].to_numpy(), snps["position"].to_numpy())
    for number, trait in enumerate(snps["trait"].to_numpy()):
        if not (effects := _lanes(results, axis, number, ("effect", "importance"))):
            continue
        top = int(np.argmax(sum(np.nan_to_num(np.abs(lane.values)) / lane.high for lane in effects)))
        name = snps["variant_id"].to_numpy()[axis.order[top]]
        yield Figure(
            f"effects {trait}",
            f"SNP effects on {trait}",
            f"Lines are effects per allele copy{averaged(results)}, on each method's own scale, and "
            f"the close-up surrounds {name} (▾), the SNP that stands out most across methods.",
            _draw(axis, effects, top),
        )
        if pips := _lanes(results, axis, number, ("pip",)):
            yield Figure(
                f"pips {trait}",
                f"PIPs for {trait}",
                f"A line near 1 marks a SNP that very probably has an effect{averaged(results)}, though SNPs "
                "in strong linkage share that probability between them.",
                _draw(axis, pips, top),
            )


def _lanes(results: Results, axis: GenomeAxis, trait: int, names: tuple[str, ...]) -> list[_Lane]:
    """For each method, the first of these variables that it has."""
    lanes = []
    for number, (method, colour) in enumerate(method_colours(results).items()):
        for name in filter(results.snps.__contains__, names):
            values = results.snps[name].to_numpy()[trait, number]
            if (largest := float(np.fmax.reduce(np.abs(values)))) > 0:
                high = 1.0 if name == "pip" else _rounded_up(largest)
                title = label(method, 3.5) + ("" if name == names[0] else f" ({name})")
                lanes.append(
                    _Lane(title, colour, values[axis.order], -high if (values < 0).any() else 0, high)
                )
                break
    return lanes


def _rounded_up(value: float) -> float:
    step = 10 ** np.floor(np.log10(value)) / 2
    return float(np.ceil(value / step) * step)


def _draw(axis: GenomeAxis, lanes: list[_Lane], top: int) -> bytes:
    near, stretch = axis.around(top)
    mapped = axis.stretches[0].placed
    sheet = Sheet(1, 4, max(_LANE * len(lanes), 1.0), gap=(0.18, 0), top=0.12)
    whole = sheet.panel(0, 0, x="Chromosome" if mapped else "SNP number (the genotypes have no map)", span=3)
    _needles(whole, axis.x, lanes, slice(None), _COLUMNS, _THIN, top)
    whole.set_xlim(0, axis.stretches[-1].stop)
    if mapped:
        _chromosomes(whole, axis, len(lanes))
    for number, lane in enumerate(lanes):
        place = whole.get_yaxis_transform()
        whole.text(0.006, 0.8 - number - 1, lane.name, transform=place, weight="bold")
        for value in (lane.low, lane.high):
            y = float(lane.height(value, number))
            whole.text(
                -0.008, y, tick_text(value), transform=place, ha="right", va="center", size=6.5, color=MUTED
            )
    name = f"Chromosome {label(stretch.name, 0.6)}, Mb" if stretch.placed else "SNP number"
    close = sheet.panel(0, 3, x=name)
    x = axis.local[near] / (1e6 if stretch.placed else 1)
    _needles(close, x, lanes, near, _COLUMNS // 3, 2 * _THIN if len(x) < 100 else _THIN, top - near.start)
    close.xaxis.set_major_locator(MaxNLocator(3, integer=not stretch.placed))
    return sheet.svg()


def _needles(
    axes: Axes, x: np.ndarray, lanes: list[_Lane], part: slice, columns: int, width: float, top: int
) -> None:
    """Each lane as vertical lines from zero, with a pointer above the variant `top`."""
    thinning = Thinning(x, columns)
    for number, lane in enumerate(lanes):
        low, high = thinning.extremes(lane.values[part])
        y = lane.height(np.stack([low, high, np.full(len(low), np.nan)], axis=1).ravel(), number)
        axes.plot(
            thinning.x.repeat(3),
            y,
            color=lane.colour,
            linewidth=width,
            solid_capstyle="butt",
            rasterized=len(x) > 100,
            antialiased=False,
            snap=False,
        )
    zeros = [lane.height(0, number) for number, lane in enumerate(lanes)]
    axes.hlines(zeros, 0, 1, RULE, linewidth=0.4, transform=axes.get_yaxis_transform(), zorder=1)
    axes.plot(x[top], 0, "v", color=MUTED, clip_on=False, zorder=3)
    axes.set(ylim=(-len(lanes), 0), yticks=[])


def _chromosomes(axes: Axes, axis: GenomeAxis, lanes: int) -> None:
    """Shade every other chromosome, and name those that there is room for."""
    length = axis.stretches[-1].stop
    visible = [stretch for stretch in axis.stretches if stretch.stop - stretch.start > length / 500]
    bands = [(stretch.start, stretch.stop - stretch.start) for stretch in visible[1::2]]
    axes.broken_barh(bands, (-lanes, lanes), color=WASH, linewidth=0, zorder=0)
    axes.set_xticks([])
    free = -np.inf
    for stretch in visible:
        name = label(chromosome_key(stretch.name), 0.6) if stretch.placed else stretch.name
        middle, half = (stretch.start + stretch.stop) / 2, length * (0.0055 * len(name) + 0.002)
        if middle - half >= free:
            axes.annotate(
                name,
                (middle, -lanes),
                (0, -3),
                textcoords="offset points",
                ha="center",
                va="top",
                size=6.5,
                color=MUTED,
            )
            free = middle + half
