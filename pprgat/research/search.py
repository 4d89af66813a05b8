"""The search that makes the recipes. It reads validation scores only."""

import json
import statistics
from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import Any

from pprcore._helpers.extras import require
from pprcore._helpers.progress import progress_bar
from pprgat.datasets import Dataset
from pprgat.names import MODELS
from pprgat.research.experiment import Experiment
from pprgat.research.search_space import PPI_PROXY, STEPS, VERSION, borrowed, first_guesses, stepped, suggest
from pprgat.training import recipe
from pprgat.training.problem import Trainer

#: Far from the seeds of the results table, which count from 0.
FIRST_SEED = 2000
SEEDS_PER_TRIAL = 4
SUSTAINED_CHECKS = 5
BORROWED_TRIALS = 3


def sustained_score(trainer: Trainer, seed: int, checks: int) -> float:
    """The best mean over consecutive validation checks. The best single check would favour noisy settings."""
    scores = [check.val_score for check in trainer.fit(seed).history]
    return max(statistics.fmean(scores[start : start + checks]) for start in range(max(len(scores) - checks, 0) + 1))


def search(dataset: Dataset, model: str, trials: int, folder: Path, progress: bool = False) -> str:
    """Bring the model's study in `folder` up to `trials` trials, and return its best recipe as TOML.

    A new study starts from the shipped recipe. One that is resumed first tries the settings that did
    best for the other models there. Small steps from the best so far follow, and then Optuna's own draws.
    """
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

    study = _open_study(folder, dataset.name, model)
    # Seeded by the trials so far, so that a resumed search does not repeat its first draws.
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, multivariate=True, seed=len(study.trials))
    if _completed(study):
        guesses = [borrowed(study.best_params, other) for other in _best_of_others(folder, dataset.name, model)]
    else:
        guesses = first_guesses(recipe.load(dataset.name, model), inductive)
    finished = (optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.PRUNED)

    def draws() -> Iterator[dict[str, Any]]:
        """An empty draw leaves every setting to the sampler."""
        yield from guesses
        for step in () if inductive else STEPS:
            if _completed(study) and (draw := stepped(study.best_params, *step)) != study.best_params:
                yield draw
        yield from repeat({})

    remaining = max(trials - len(study.get_trials(states=finished)), 0)
    with progress_bar("trials", remaining, progress) as advance:
        for draw in islice(draws(), remaining):
            study.enqueue_trial(draw, skip_if_exists=bool(draw))
            study.optimize(objective, 1, catch=(FloatingPointError,))
            advance(1)
    header = (
        f"# The best of {len(study.get_trials(states=finished))} trials of `pprgat search`: "
        f"sustained validation {dataset.metric} {100 * study.best_value:.2f}, mean of {seeds}.\n"
    )
    return header + _as_toml(study.best_trial.user_attrs["settings"])


def _open_study(folder: Path, dataset: str, model: str) -> Any:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    folder.mkdir(parents=True, exist_ok=True)
    return optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(folder / f"{dataset}-{model}.log"))),
        study_name=f"{dataset}/{model}/{VERSION}",
        direction="maximize",
        pruner=optuna.pruners.PercentilePruner(25, n_startup_trials=1),
        load_if_exists=True,
    )


def _completed(study: Any) -> list[Any]:
    return [trial for trial in study.trials if trial.state.name == "COMPLETE"]


def _best_of_others(folder: Path, dataset: str, model: str) -> list[dict[str, Any]]:
    others = [other for other in MODELS if other != model and (folder / f"{dataset}-{other}.log").exists()]
    studies = [study for other in others if _completed(study := _open_study(folder, dataset, other))]
    return [study.best_params for study in sorted(studies, key=lambda study: -study.best_value)[:BORROWED_TRIALS]]


def _as_toml(settings: dict[str, Any]) -> str:
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
