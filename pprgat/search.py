"""The search that makes the recipes. It reads validation scores only."""

import json
import statistics
from pathlib import Path
from typing import Any

from pprcore.extras import require
from pprgat import recipe
from pprgat.datasets import Dataset
from pprgat.experiment import Experiment, Trainer
from pprgat.search_space import PPI_PROXY, first_guesses, suggest

#: Far from the seeds of the results table, which count from 0.
FIRST_SEED = 1000
SEEDS_PER_TRIAL = 4
SUSTAINED_CHECKS = 5


def sustained_score(trainer: Trainer, seed: int, checks: int) -> float:
    """The best mean over consecutive validation checks. The best single check would favour noisy settings."""
    scores: list[float] = []
    trainer.fit(seed, lambda epoch, score: scores.append(score))
    return max(statistics.fmean(scores[start : start + checks]) for start in range(max(len(scores) - checks, 0) + 1))


def search(dataset: Dataset, model: str, trials: int, journal: Path, progress: bool = False) -> str:
    """Bring the study in `journal` up to `trials` trials, and return its best recipe as TOML."""
    require("optuna", extra="search")
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    base = recipe.base_settings(dataset.name, model)
    inductive = dataset.graph_ids is not None
    seeds = 1 if inductive else SEEDS_PER_TRIAL  # PPI's scores hardly vary with the seed

    def objective(trial: optuna.Trial) -> float:
        settings = suggest(trial, model, base, inductive)
        trial.set_user_attr("settings", settings)
        tried = recipe.Recipe.of(base | settings | (PPI_PROXY if inductive else {}))
        trainer, scores = Experiment(dataset, tried).trainer, []
        for count in range(1, seeds + 1):
            scores.append(sustained_score(trainer, FIRST_SEED + count, 1 if inductive else SUSTAINED_CHECKS))
            trial.report(statistics.fmean(scores), count)
            if count < seeds and trial.should_prune():
                raise optuna.TrialPruned
        return statistics.fmean(scores)

    journal.parent.mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(journal))),
        study_name=f"{dataset.name}/{model}",
        direction="maximize",
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=SEEDS_PER_TRIAL),
        load_if_exists=True,
    )
    # Seeded by the trials so far, so that a resumed search does not repeat its first draws.
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, multivariate=True, seed=len(study.trials))
    if not study.trials:
        for guess in first_guesses(model, inductive):
            study.enqueue_trial(guess)
    finished = (optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.PRUNED)
    done = len(study.get_trials(states=finished))
    study.optimize(objective, max(trials - done, 0), catch=(FloatingPointError,), show_progress_bar=progress)
    header = (
        f"# The best of {len(study.get_trials(states=finished))} trials of `pprgat search`: "
        f"sustained validation {dataset.metric} {100 * study.best_value:.2f}, mean of {seeds}.\n"
    )
    return header + _as_toml(study.best_trial.user_attrs["settings"])


def _as_toml(settings: dict[str, Any]) -> str:
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
