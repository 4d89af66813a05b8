"""Training a plan's candidates within its budget, and blending the best on validation data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from backends.common.schedule import Check, best
from backends.common.tasks import Floats
from pprgat.estimators.blend import Blend
from pprgat.estimators.candidates import larger
from pprgat.estimators.ensemble import Ensemble, Member
from pprgat.estimators.portfolio import Plan
from pprgat.training.known_labels import KnownLabels
from pprgat.training.problem import Problem, Trained, widths_of
from pprgat.training.recipe import Recipe
from pprgat.training.torch_trainer import MOST_UNLABELLED_GROUPS, Trainer

#: A candidate is judged once it has had this share of its epochs, and again at each later check.
PROBATION = 0.2
#: It is dropped if it would score less than the best so far and have this many times its loss, even if each further
#: doubling of its epochs gained as much as the last.
HOPELESS = 1.05
#: A network whose best check comes after this share of its epochs was still improving.
LATE = 0.9

#: Is told the share of the plan's work that was just done, and how it is going.
Progress = Callable[[float, str], None]


class Trial(NamedTuple):
    """A row of the table of what was tried."""

    name: str
    #: "kept", "kept for new graphs", "not kept", "dropped early", "diverged" or "too costly".
    outcome: str
    #: Its share of the blend.
    weight: float
    #: Of its networks together, by the task's metric. None if it has none.
    score: float | None
    networks: int


class Selection(NamedTuple):
    ensemble: Ensemble
    trials: list[Trial]
    #: Of the first network of the leading member.
    history: list[Check]
    #: The blend's, for the validation nodes of all problems in turn.
    logits: Floats
    #: The same if no label and no neighbour were known.
    unlabelled_logits: Floats


@dataclass(eq=False)
class _Candidate:
    name: str
    recipe: Recipe
    outcome: str = "too costly"
    member: Member | None = None
    history: list[Check] = field(default_factory=list)
    #: Of each round, which trains one network for each problem.
    logits: list[Floats] = field(default_factory=list)
    work: float = 0.0


class Selector:
    """`problems` are the folds of a cross-validation, or just one. Time plays no part, so a seed repeats."""

    def __init__(
        self, problems: Sequence[Problem], plan: Plan, seed: int, device: Any, distributed: bool, progress: Progress
    ) -> None:
        self.problems, self.plan, self.seed, self.progress = problems, plan, seed, progress
        self.device, self.distributed = device, distributed
        self.task, self.nodes = problems[0].task, np.concatenate([problem.validation for problem in problems])
        self.candidates = [_Candidate(name, recipe) for name, recipe in plan.recipes.items()]
        self.spent = 0.0
        #: The highest score so far, and the lowest loss, negated.
        self.record = np.full(2, -np.inf)

    def run(self) -> Selection:
        for candidate in self.candidates:
            self._train(candidate)
        if not (finished := [candidate for candidate in self.candidates if candidate.member]):
            raise FloatingPointError("training diverged: lower lr, or scale the features")
        while (grown := self._grown(finished)) and grown.member:
            finished.append(grown)
        # More seeds go where the blend's weight is largest for the work.
        while True:
            weights = self._blend(self._logits(finished)).weights
            gains = {
                candidate: weight**2 / (len(candidate.logits) * (len(candidate.logits) + 1)) / candidate.work**0.5
                for candidate, weight in zip(finished, weights, strict=True)
                if weight and len(candidate.logits) < self.plan.seeds and self.spent + candidate.work < self.plan.budget
            }
            if not gains:
                return self._conclude(finished)
            self._train(max(gains, key=gains.__getitem__))

    def _grown(self, finished: list[_Candidate]) -> _Candidate | None:
        """A larger copy of the leading candidate, if that one was still improving."""
        leader = finished[int(self._blend(self._logits(finished)).weights.argmax())]
        name, recipe = f"{leader.name.partition(',')[0]}, {2 * leader.recipe.hidden} wide", leader.recipe
        improving = len(leader.history) > 1 and best(leader.history).epoch > LATE * recipe.epochs
        if not (self.plan.budget and self.plan.held_out and improving) or any(name == each.name for each in finished):
            return None
        self.candidates.append(grown := _Candidate(name, Recipe.of(larger(recipe.model_dump()))))
        self._train(grown)
        return grown

    def _train(self, candidate: _Candidate) -> None:
        """One more round, unless the first would cost too much."""
        recipe, first = candidate.recipe, candidate.member is None
        trainers = [Trainer(problem, recipe, self.device, self.distributed) for problem in self.problems]
        expected = sum(trainer.work for trainer in trainers) * (recipe.epochs if recipe.anneal else recipe.epochs / 2)
        if first and self.spent and self.spent + expected > self.plan.budget:
            return
        reached = len(self.task.labelled) + bool(recipe.consistency) * MOST_UNLABELLED_GROUPS * recipe.unlabelled
        if recipe.reads_ppr and self.plan.budget and 4 * reached > len(self.task.targets):
            self.problems[0].scene.structure.ppr(recipe, whole=True)
        before, runs, candidate.outcome = self.spent, list[Trained](), "not kept"
        for trainer in trainers:
            seed = self.seed + 7919 * (len(candidate.logits) * len(trainers) + len(runs))
            try:
                runs.append(trainer.fit(seed, self._watcher(candidate, trainer, judged=first and len(trainers) == 1)))
            except FloatingPointError:
                if len(self.candidates) == 1:
                    raise
                candidate.outcome, candidate.work = "diverged", np.inf
                return
        candidate.work = np.inf if candidate.outcome == "dropped early" else self.spent - before
        if candidate.member is None:
            candidate.member = Member(candidate.name, trainers[0].recipe, widths_of(trainers[0].inputs), [])
            candidate.history = runs[0].history
        candidate.member.networks += [run.model for run in runs]
        candidate.logits.append(np.concatenate([run.logits for run in runs]))
        self.record = np.maximum(self.record, _records(runs[0].history)[-1])

    def _watcher(self, candidate: _Candidate, trainer: Trainer, judged: bool) -> Callable[[Check], bool]:
        recipe, history = candidate.recipe, list[Check]()
        whole = self.plan.budget or trainer.work * recipe.epochs * len(self.problems)

        def watch(check: Check) -> bool:
            self.spent += (work := trainer.work * recipe.validate_every)
            self.progress(work / whole, f"{candidate.name}, epoch {check.epoch}")
            history.append(check)
            if not judged or not PROBATION * recipe.epochs <= check.epoch < recipe.epochs:
                return False
            records = _records(history)
            doublings = max(np.log2(recipe.epochs / check.epoch), 1)
            hoped = records[-1] + doublings * (records[-1] - records[(len(records) - 1) // 2])
            if hopeless := bool((hoped < self.record * [1, HOPELESS]).all()):
                candidate.outcome = "dropped early"
            return hopeless

        return watch

    def _logits(self, candidates: Sequence[_Candidate]) -> Floats:
        return np.array([np.mean(candidate.logits, axis=0) for candidate in candidates])

    def _blend(self, logits: Floats) -> Blend:
        if not self.plan.held_out:
            return Blend.even(len(logits), self.task.outputs)
        return Blend.fit(self.task, logits, self.nodes)

    def _among_strangers(self, member: Member) -> Floats:
        """Its validation logits if no label and no neighbour were known."""
        parts = []
        for fold, problem in enumerate(self.problems):
            known, count = problem.scene.known, problem.scene.known.count
            nobody = KnownLabels(known.structure, np.full(len(known.nodes), -1), known.all_labels)
            scene = replace(problem.scene, known=nobody, matches=sp.csr_array((count, count), dtype=np.float32))
            networks = member.networks[fold :: len(self.problems)]
            parts.append(replace(member, networks=networks).outputs(scene, problem.validation))
        return np.concatenate(parts)

    def _conclude(self, finished: list[_Candidate]) -> Selection:
        members, logits = [candidate.member for candidate in finished if candidate.member], self._logits(finished)
        blend = unlabelled = self._blend(logits)
        alone = logits
        if any(member.knows_nodes for member in members):
            pairs = zip(members, logits, strict=True)
            alone = np.array([self._among_strangers(m) if m.knows_nodes else z for m, z in pairs])
            unlabelled = self._blend(alone)
        order = np.argsort(-blend.weights, kind="stable")
        kept = [at for at in order if at == order[0] or blend.weights[at] or unlabelled.weights[at]]
        shares = dict(zip(finished, blend.weights / (blend.weights.sum() or 1), strict=True))
        for at in kept:
            finished[at].outcome = "kept" if at == kept[0] or blend.weights[at] else "kept for new graphs"
        trials = [
            Trial(
                each.name,
                each.outcome,
                float(shares.get(each, 0)),
                self.task.score(np.mean(each.logits, axis=0), self.nodes) if each.logits else None,
                len(each.member.networks) if each.member else 0,
            )
            for each in self.candidates
        ]
        blends = (Blend(each.weights[kept], each.bias) for each in (blend, unlabelled))
        ensemble = Ensemble([members[at] for at in kept], *blends)
        return Selection(ensemble, trials, finished[kept[0]].history, blend.of(logits), unlabelled.of(alone))


def _records(history: Sequence[Check]) -> Floats:
    """(checks, 2): the highest score up to each check, and the lowest loss, negated."""
    return np.maximum.accumulate([(check.val_score, -check.val_loss) for check in history])
