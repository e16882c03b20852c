"""Shorthands for the tests of `refresh` and `bisect`."""


def publish(index, names):
    for name in names:
        index.add(f"{name} 2.0")


def refresh(project, *arguments, expect=0):
    return project.run("refresh", "--probe=smoke", "--format=json", *arguments, expect=expect).json


def bisect(project, *arguments):
    return project.run("bisect", "--probe=smoke", "--format=json", *arguments, expect=1).json


def packages(changes):
    return [change["package"] for change in changes]


def still_old(project, target="cpu"):
    return {name for name, version in project.pins(target).items() if version == "1.0"}
