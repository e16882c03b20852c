"""`lock` against a brute-force search, on small random graphs."""

import itertools
import random

import pytest
from packaging.requirements import Requirement

NAMES = "abcde"
VERSIONS = "1234"


def seeds(quick, slow):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.slow) for seed in slow)]


def requirement(dice, name):
    operator = dice.choice(["", ">=", ">=", "<=", "==", "!="])
    return Requirement(f"{name}{operator}{dice.choice(VERSIONS)}" if operator else name)


def random_graph(dice):
    """By release, its requirements. As in life, a newer release tends to need newer ones."""
    graph = {}
    for place, name in enumerate(NAMES):
        for version in VERSIONS:
            graph[name, version] = [
                Requirement(f"{other}>={version}")
                if dice.random() < 0.3
                else requirement(dice, other)
                for other in NAMES[place + 1 :]
                if dice.random() < 0.5
            ]
    return graph


def solutions(graph, roots):
    """Every set of pins that meets the roots, and has nothing that they do not need."""
    found = []
    for versions in itertools.product(VERSIONS, repeat=len(NAMES)):
        choice, pins, pending = dict(zip(NAMES, versions, strict=True)), {}, list(roots)
        while pending and pending[-1].specifier.contains(choice[pending[-1].name]):
            name = pending.pop().name
            if name not in pins:
                pins[name] = choice[name]
                pending += graph[name, choice[name]]
        if not pending and pins not in found:
            found.append(pins)
    return found


def moves(old, new):
    return sum(old.get(name, version) != version for name, version in new.items())


def publish(index, graph):
    for (name, version), needs in graph.items():
        index.add(f"{name} {version}", *map(str, needs))


def lines(requirements):
    return "".join(f"{each}\n" for each in requirements)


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
    project.write("requirements/cpu.txt", lines(f"{name}=={old[name]}" for name in old))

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
