"""Small random graphs of releases, and a brute-force search for the locks that fit them."""

import itertools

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
