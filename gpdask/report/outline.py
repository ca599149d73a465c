"""What the report holds, and in which order."""

from typing import NamedTuple

from gpdask.report import accuracy, chains, forward, genome, markers, records, timing
from gpdask.report.blocks import Block
from gpdask.report.canvas import house_style
from gpdask.study.results import Results

_OUTLINE = {
    "Failed fits": [records.failures],
    "Accuracy": [accuracy.score_figure, accuracy.score_table],
    "Differences": [accuracy.difference_figure, accuracy.mean_gains, accuracy.tests],
    "Forward validation": [forward.year_figure, forward.year_table, forward.lr_table],
    "Predictions": [accuracy.scatter_figures],
    "Traits": [records.traits, records.variances],
    "Genome": [genome.genome_figures],
    "SNPs and sets": [
        markers.set_sizes,
        markers.standard_errors,
        markers.inclusion,
        markers.leading_sets,
        markers.variance_explained,
    ],
    "Chains": [chains.diagnostics, chains.unconverged, chains.trace_figure],
    "Time": [timing.time_figure, timing.time_table],
    "Left out": [records.exclusions],
}


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def sections(results: Results) -> list[Section]:
    """The sections that have something to show, with their figures drawn."""
    with house_style():
        made = [
            Section(title, [block for part in parts for block in part(results)])
            for title, parts in _OUTLINE.items()
        ]
    return [section for section in made if section.blocks]
