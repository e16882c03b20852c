"""`lock` against a brute-force search, on small random graphs."""

import random

import pytest
from packaging.requirements import Requirement
from support.graphs import NAMES, lines, moves, publish, random_graph, requirement, seeds, solutions


def edited_project(dice):
    """A graph, a lock that fits it, and inputs that the lock does not fit."""
    while True:
        graph = random_graph(dice)
        roots = [Requirement(name) for name in dice.sample(NAMES[:3], 2)]
        large = [pins for pins in solutions(graph, roots) if len(pins) > 3]
        if large:
            old = dice.choice(large)
            roots.append(requirement(dice, dice.choice(sorted(old))))
            answers = solutions(graph, roots)
            costs = {moves(old, pins) for pins in answers}
            # An edit that any answer meets as well as another proves little.
            if old not in answers and (len(costs) > 1 or dice.random() < 0.1):
                return graph, old, roots, answers


@pytest.mark.parametrize("seed", seeds(range(12), range(12, 300)))
def test_lock_succeeds_if_it_can_and_moves_no_more_pins_than_it_must(project, index, seed):
    graph, old, roots, answers = edited_project(random.Random(seed))
    publish(index, graph)
    project.configure("hashes = false", cpu=lines(roots))
    project.seed("requirements/cpu.txt", lines(f"{name}=={old[name]}" for name in old))

    project.run("lock", expect=0 if answers else 1)

    if answers:
        assert project.pins("cpu") in answers
        assert moves(old, project.pins("cpu")) == min(moves(old, pins) for pins in answers)
        assert project.check().codes == []


def agree(one, other):
    return moves(one, other) == 0


@pytest.mark.parametrize("seed", seeds(range(6), range(6, 150)))
def test_layers_and_rules_are_met_whenever_they_can_be(project, index, seed):
    dice = random.Random(seed)
    pair = dice.sample(NAMES[2:], 2)
    options = {}
    while not (options and all(options.values())):
        graph = random_graph(dice)
        roots = {
            target: [requirement(dice, name) for name in dice.sample(NAMES, 2)]
            for target in ("cpu", "cuda", "rocm")
        }
        options = {target: solutions(graph, roots[target]) for target in roots}
    options["cpu"] = [p for p in options["cpu"] if len({p[n] for n in pair if n in p}) < 2]
    is_possible = any(
        all(any(agree(base, pins) for pins in options[layer]) for layer in ("cuda", "rocm"))
        for base in options["cpu"]
    )
    publish(index, graph)
    project.configure(
        f"hashes = false\n[[rules]]\ntogether = {pair}\ntargets = ['cpu']",
        cpu=lines(roots["cpu"]),
        cuda=lines(["-c cpu.txt", *roots["cuda"]]),
        rocm=lines(["-c cpu.txt", *roots["rocm"]]),
    )

    project.run("lock", expect=0 if is_possible else 1)

    for target in options if is_possible else ():
        assert project.pins(target) in options[target]
        assert agree(project.pins("cpu"), project.pins(target))
