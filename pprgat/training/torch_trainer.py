"""Training in torch: early stopping on validation, and the best weights restored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, cycle, zip_longest
from typing import Any

import numpy as np

from backends.common.penalties import lasso_after, penalty
from backends.common.schedule import Check, annealing, average_decay, record, stalled
from backends.common.tasks import Floats, Nodes
from backends.torch.devices import explaining_memory, seeded
from backends.torch.distributed import Team
from backends.torch.loading import TensorBatch, cut_batch
from backends.torch.threads import sharing_cores
from pprcore.batches.routes import precomputed
from pprgat.training.problem import Problem, Report, Trained, widths_of
from pprgat.training.recipe import Recipe
from pprgat.training.torch_models import build_model, memory_of, output_chunks, step_costs
from pprgat.training.torch_steps import Step, StepLoss, optimizers_for, suits_bfloat16

import torch  # isort: skip  # after backends.torch, whose error names the missing extra

#: The groups of unlabelled nodes that take turns in the consistency loss.
MOST_UNLABELLED_GROUPS = 24


class Trainer:
    """Each batch holds only the nodes that its targets' outputs depend on. A process cuts its own share of them."""

    def __init__(self, problem: Problem, recipe: Recipe, device: Any = "auto", distributed: bool = False) -> None:
        self.problem, self.team = problem, Team.on(device, distributed)
        self.inputs, self.route = problem.scene.inputs(recipe), problem.scene.structure.route(recipe)
        train, validation = (max(map(len, problem.by_graph(nodes))) for nodes in (problem.train, problem.validation))
        ids = problem.graph_ids
        count = self.inputs.shape[0] if ids is None else int(np.bincount(ids)[ids[problem.train]].max())
        costs = step_costs(recipe, self.inputs, self.route, count, self.team.device)
        others = recipe.unlabelled if recipe.consistency else 0
        sizes = self.team.gather(
            costs.batch_size((train + validation) // self.team.size + others, memory_of(self.team))
        )
        # A batch that is drawn from several graphs reaches more nodes than one graph has, so it would save nothing.
        size = min(filter(None, sizes), default=None) if problem.graph_ids is None else recipe.batch_size
        self.recipe = recipe.changed(batch_size=size)

        def work(nodes: Nodes, others: int) -> float:
            steps = -(-len(nodes) // size) if size else len(problem.by_graph(nodes))
            return steps * costs.of(len(nodes) / steps + others).work

        passes = recipe.samples if recipe.consistency else 1
        #: Of one epoch with its share of the validation, in the unit of `StepCosts`.
        self.work = passes * work(problem.train, others) + work(problem.validation, 0) / 3 / recipe.validate_every

    @explaining_memory()
    def fit(self, seed: int, report: Report = lambda check: None) -> Trained:
        """Train a new model. The caller's random state is left as it was."""
        team, problem = self.team, self.problem
        with seeded(team.seed(seed), team.device), torch.enable_grad(), sharing_cores():
            model = build_model(self.recipe, widths_of(self.inputs), problem.task.outputs).to(team.device)
            return self._train(model, *self._batches(np.random.default_rng(seed)), report)

    def logits(self, model: torch.nn.Module, nodes: Nodes) -> Floats:
        return np.concatenate(list(output_chunks(model, self.recipe, self.inputs, self.route, nodes)))

    def _groups(self, nodes: Nodes) -> list[Nodes]:
        """This process's batches of targets."""
        size, share = self.recipe.batch_size, self.team.share
        if size is None and self.problem.graph_ids is not None:
            return share(self.problem.by_graph(nodes))
        nodes = share(nodes)
        return [nodes[start : start + (size or len(nodes))] for start in range(0, len(nodes), size or len(nodes) or 1)]

    def _batches(self, random: np.random.Generator) -> tuple[Callable[[int], tuple[int, Iterable[Step]]], Any]:
        """For an epoch, the number of its steps and the steps; and what gives the validation batches."""
        problem, recipe, device = self.problem, self.recipe, self.team.device
        lessons = [(inputs, self._groups(nodes)) for inputs, nodes in problem.lessons(recipe)]
        checked, extras = self._groups(problem.validation), self._unlabelled(random)
        learned = (group for _, groups in lessons for group in groups)
        route = precomputed(self.route, np.concatenate([problem.train[:0], *learned, *checked, *extras]))

        def cut(inputs: Any, nodes: Nodes, extra: int) -> Step:
            batch = cut_batch(inputs, route, np.r_[nodes, extras[extra]], problem.task.targets[nodes])
            return Step(batch.to(device), torch.tensor(problem.task.weights_of(nodes), dtype=torch.float32).to(device))

        @cache
        def kept(lesson: int, group: int, extra: int) -> Step:
            return cut(lessons[lesson][0], lessons[lesson][1][group], extra)

        turns = cycle(range(len(extras)))

        def steps(epoch: int) -> tuple[int, Iterable[Step]]:
            inputs, groups = lessons[lesson := epoch % len(lessons)]
            if recipe.batch_size is None or len(groups) < 2:
                return len(groups), (kept(lesson, at, next(turns)) for at in random.permutation(len(groups)))
            mixed = np.split(random.permutation(np.concatenate(groups)), np.cumsum(list(map(len, groups)))[:-1])
            return len(groups), (cut(inputs, nodes, next(turns)) for nodes in mixed)

        def validation() -> Iterator[tuple[Nodes, TensorBatch]]:
            return ((nodes, cut_batch(self.inputs, route, nodes).to(device)) for nodes in checked)

        small = recipe.batch_size is None or len(checked) < 2
        return steps, cache(lambda: list(validation())) if small else validation

    def _unlabelled(self, random: np.random.Generator) -> list[Nodes]:
        """Groups of other nodes from the whole graph or, of several graphs, from the training ones."""
        problem, size = self.problem, self.recipe.unlabelled
        if not self.recipe.consistency:
            return [problem.train[:0]]
        others = np.setdiff1d(np.arange(self.inputs.shape[0]), problem.train)
        if problem.graph_ids is not None:
            others = others[np.isin(problem.graph_ids[others], problem.graph_ids[problem.train])]
        groups = np.array_split(random.permutation(others), max(1, round(len(others) / size)))
        return list(map(self.team.share, groups if self.recipe.batch_size else groups[:MOST_UNLABELLED_GROUPS]))

    def _train(self, model: torch.nn.Module, steps_of: Any, validation: Any, report: Report) -> Trained:
        recipe, team = self.recipe, self.team
        loss_of = team.parallel(StepLoss(model, recipe, self.problem.task.loss))
        named, optimizers = dict(model.named_parameters()), optimizers_for(model, recipe)
        live = [tensor.detach() for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point()]
        average = _copy(live) if recipe.averaging else live
        in_bfloat16 = recipe.mixed_precision and suits_bfloat16(team.device)
        graph_by_graph = recipe.batch_size is None and self.problem.graph_ids is not None
        history: list[Check] = []
        done = 0

        for epoch in range(1, recipe.epochs + 1):
            model.train()
            (own, steps), total = steps_of(epoch), torch.zeros((), device=team.device)
            count = max(team.gather(own))
            for index, step in zip_longest(range(count), steps):
                if step is not None and recipe.masked_labels:  # in one graph, the other steps' targets stay visible
                    step = step.masked(recipe.masked_labels * (1 if graph_by_graph else count * team.size))
                with torch.autocast(team.device.type, torch.bfloat16, enabled=in_bfloat16):
                    loss = loss_of(step, epoch)
                if team.size > 1:  # the mean over the step's labels, however they are spread
                    mass = 0 if step is None else step.weights.sum().item()
                    loss = loss * (mass * team.size / (team.total(mass) or 1))
                model.zero_grad()
                (loss + penalty(named, lasso_after(done, recipe.lasso), recipe.attention_decay, torch.sum)).backward()
                if recipe.clip:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
                rate = annealing((epoch - 1 + (index + 0.5) / count) / recipe.epochs) if recipe.anneal else 1
                for optimizer in optimizers:
                    optimizer.param_groups[0]["lr"] = recipe.lr * rate
                    optimizer.step()
                total += loss.detach()
                done += 1
                if recipe.averaging:
                    torch.optim.swa_utils.get_ema_multi_avg_fn(average_decay(recipe.averaging, done))(
                        average, live, None
                    )
            if epoch % recipe.validate_every and epoch < recipe.epochs:
                continue

            current = _copy(live)
            _assign(live, average)
            team.adopt_first(model.buffers())  # each process has normalised by its own batches
            logits = self._validation_logits(model, validation())
            check = team.agreed(self.problem.check(epoch, team.total(total.item()) / team.size / count, logits))
            if record(history, check):
                best_weights, best_logits = _copy(live), logits
            _assign(live, current)
            if report(check) or stalled(history, recipe.patience):
                break

        _assign(live, best_weights)
        model.zero_grad()
        return Trained(model.eval(), history, best_logits)

    @torch.no_grad()
    def _validation_logits(self, model: torch.nn.Module, batches: Iterable[tuple[Nodes, TensorBatch]]) -> Floats:
        model.eval()
        own = [(nodes, model(x, blocks).float().numpy(force=True)) for nodes, (x, blocks, _) in batches]
        nodes, logits = map(np.concatenate, zip(*chain(*self.team.gather(own)), strict=True))
        order = np.argsort(nodes)
        return logits[order[np.searchsorted(nodes, self.problem.validation, sorter=order)]]


def _copy(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [tensor.clone() for tensor in tensors]


def _assign(tensors: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
