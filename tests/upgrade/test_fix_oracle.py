"""`fix` against a brute-force search, on small random indexes with faults planted in them."""

import random

import pytest
from packaging.requirements import Requirement
from support.graphs import NAMES, VERSIONS, lines, moves, random_graph, seeds, solutions


def planted(dice):
    """A graph and its roots; each fault, as needer, supplier and their versions; and a bad lock."""
    while True:
        graph = random_graph(dice)
        roots = [Requirement(name) for name in NAMES[:3]]
        roots[0] = Requirement(f"a=={dice.choice(VERSIONS)}") if dice.random() < 0.5 else roots[0]
        faults = []
        for _ in range(dice.choice([1, 1, 2])):
            needer, supplier = sorted(dice.sample(NAMES[:3], 2))
            needs = set(dice.sample(VERSIONS, dice.choice([2, 3, 4])))
            has = set(dice.sample(VERSIONS, dice.choice([0, 1, 1, 2, 3])))
            faults.append((needer, supplier, needs, has))
        locks = solutions(graph, roots)
        if failing := [pins for pins in locks if not passes(pins, faults)]:
            return graph, roots, faults, dice.choice(failing), locks


def passes(pins, faults):
    return all(pins[a] not in needs or pins[b] in has for a, b, needs, has in faults)


def publish(index, graph, faults):
    for (name, version), requires in graph.items():
        code = []
        for number, (needer, supplier, needs, has) in enumerate(faults):
            if name == supplier and version in has:
                code.append(f"name{number} = 1")
            if name == needer and version in needs:
                code.append(f"from {supplier} import name{number}")
        files = {f"{name}/__init__.py": lines(code)}
        index.add(f"{name} {version}", *map(str, requires), files=files)


@pytest.mark.parametrize("seed", seeds([0, 3], [1, 2, *range(4, 150)]))
@pytest.mark.sampled
def test_fix_finds_a_passing_lock_if_there_is_one_and_writes_no_other(project, index, seed):
    graph, roots, faults, old, locks = planted(random.Random(seed))
    publish(index, graph, faults)
    project.configure("hashes = false", cpu=lines(roots))
    project.seed("requirements/cpu.txt", lines(f"{name}=={old[name]}" for name in old))
    project.lock()
    assert project.pins("cpu") == old
    passing = [pins for pins in locks if passes(pins, faults)]

    project.run("fix", expect=0 if passing else 1)

    assert project.pins("cpu") in (passing or [old])
    if any(moves(old, pins) == 1 for pins in passing):
        assert moves(old, project.pins("cpu")) == 1
