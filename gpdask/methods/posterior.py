"""From chains' sums, which are for records of unit variance, to a model's arrays on the trait's scale."""

import numpy as np

from gpdask.genetics import reliability
from gpdask.genetics.training import Training
from gpdask.kernels.gibbs_state import TRACED, Data, Mixture
from gpdask.methods.base import Model, as_statistics
from gpdask.methods.chain import AGREEMENT, Posterior
from gpdask.methods.diagnostics import diagnose

_FEWEST_DRAWS = 16  # for reliabilities


def summarise(posteriors: list[Posterior], data: Data, prior: Mixture, training: Training) -> Model:
    """Effects with their errors and PIPs, polygenic values, reliabilities and diagnostics."""
    sd, kept = np.sqrt(training.variance), sum(posterior.kept for posterior in posteriors)
    mean, square, pip = np.sum([posterior.sums for posterior in posteriors], axis=0) / kept
    model = {"snp_effect": sd * mean, "snp_se": sd * np.sqrt(np.maximum(square - mean**2, 0))}
    if len(prior.ratio) > 1:
        model["snp_pip"] = pip
    if len(data.record):
        values, recorded = np.sum([posterior.polygenic for posterior in posteriors], axis=0), data.record >= 0
        model["polygenic_id"], model["polygenic_value"] = training.ids.astype(str), np.zeros(len(data.y))
        model["polygenic_value"][data.record[recorded]] = sd * values[recorded] / kept
    if len(draws := np.concatenate([posterior.draws for posterior in posteriors])) >= _FEWEST_DRAWS:
        snp_variance = np.average(square, weights=training.panel.means * (2 - training.panel.means))
        model |= reliability.from_errors(draws - mean.astype(np.float32), snp_variance)
    return model | _statistics(posteriors, prior, training, polygenic=len(data.record) > 0)


def _statistics(posteriors: list[Posterior], prior: Mixture, training: Training, polygenic: bool) -> Model:
    variance = training.variance
    units = {"genetic_variance": variance, "residual_variance": variance / training.mean_residual}
    units |= {"polygenic_variance": variance} if polygenic else {}
    units |= {"included": 1} if len(prior.ratio) > 1 else {}
    units |= {"pi": 1} if prior.learn_shares else {}
    model: Model = {}
    for name, unit in units.items():
        chains = [posterior.trace[:, TRACED.index(name)] * unit for posterior in posteriors]
        model |= diagnose(name, chains, [posterior.burn_in for posterior in posteriors])
    genetic = model["stat_genetic_variance"] + model.get("stat_polygenic_variance", 0)
    agreement = np.min([posterior.agreement for posterior in posteriors])
    values = {
        "h2": genetic / (genetic + model["stat_residual_variance"] * training.mean_residual),
        "iterations": max(len(posterior.trace) for posterior in posteriors),
        "burn_in": max(posterior.burn_in for posterior in posteriors),
        "agreement": agreement,
        "converged": agreement >= AGREEMENT,
    }
    return model | as_statistics(values)
