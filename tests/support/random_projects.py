"""Random uv projects, and random edits to them."""

from copy import deepcopy

import tomlkit
from support.workspace import PYTHON

NAMES = ("ant", "bee", "cat", "dog", "eel", "fox")
EXTRAS, GROUPS = ("cpu", "cuda", "more"), ("dev", "lint")
MARKERS = ("os_name == 'nt'", "sys_platform == 'linux'", "python_version >= '3.13'")


def publish_zoo(index, other):
    """Three releases of each name, which need later names, and a second index that has two."""
    for place, name in enumerate(NAMES):
        for version in (1, 2, 3):
            later = NAMES[place + version :]
            conditions = ("", '; extra == "x"', f"; {MARKERS[version - 1]}")
            needs = [each + condition for each, condition in zip(later, conditions, strict=False)]
            index.add(f"{name} {version}", *needs)
    other.add_versions("eel", "2", "3")
    other.add_versions("fox", "3+own")


class RandomProject:
    """The documents of a root and, perhaps, of a member and of a dependency in a folder."""

    def __init__(self, random, other_url):
        self.random = random
        self.files = {"pyproject.toml": self.document("app")}
        root = self.files["pyproject.toml"]
        self.uv["index"] = [{"name": "other", "url": other_url, "explicit": True}]
        if self.chance(0.6):
            self.conflict(root)
        if self.chance(0.4):
            self.files["kid/pyproject.toml"] = kid = self.document("kid")
            self.uv["workspace"] = {"members": ["kid"]}
            self.uv["sources"]["kid"] = {"workspace": True}
            if self.chance(0.5):
                self.conflict(kid)
            self.some_list(root).append(random.choice(["kid", "kid[cpu]", "kid[more]"]))
        if self.chance(0.3):
            self.files["part/pyproject.toml"] = self.document("part")
            self.uv["sources"]["part"] = {"path": "part"}
            self.some_list(root).append(random.choice(["part", "part[more]"]))
        for _ in range(random.randrange(4)):
            random.choice(self.settings)()

    @property
    def uv(self):
        return self.files["pyproject.toml"]["tool"]["uv"]

    def chance(self, share):
        return self.random.random() < share

    def line(self):
        pick = self.random.choice
        marker = f"; {pick(MARKERS)}" if self.chance(0.25) else ""
        return pick(NAMES) + pick(["", "", "[x]"]) + pick(["", "", ">=1", "<3"]) + marker

    def lines(self):
        return [self.line() for _ in range(self.random.randrange(3))]

    def document(self, name):
        extras = {extra: self.lines() for extra in EXTRAS}
        groups = {group: self.lines() for group in GROUPS}
        if self.chance(0.3):
            extras["more"].append(f"{name}[cuda]")
        if self.chance(0.3):
            groups["dev"].append({"include-group": "lint"})
        project = {"name": name, "version": "1", "requires-python": f">={PYTHON}"}
        project |= {"dependencies": self.lines(), "optional-dependencies": extras}
        return {"project": project, "dependency-groups": groups, "tool": {"uv": {"sources": {}}}}

    def conflict(self, document):
        name, extras = self.random.choice(NAMES), document["project"]["optional-dependencies"]
        extras["cpu"].append(f"{name}==1")
        if self.chance(0.7):
            extras["cuda"].append(f"{name}==2")
            other = {"extra": "cuda"}
        else:
            document["dependency-groups"]["lint"].append(f"{name}==2")
            other = {"group": "lint"}
        document["tool"]["uv"]["conflicts"] = [[{"extra": "cpu"}, other]]

    def some_list(self, document=None):
        document = document or self.random.choice(list(self.files.values()))
        project = document["project"]
        lists = [project["dependencies"], *project["optional-dependencies"].values()]
        return self.random.choice([*lists, *document["dependency-groups"].values()])

    @property
    def settings(self):
        """The changes to `[tool.uv]`."""
        pick, uv = self.random.choice, self.uv

        def put(key, *values):
            return lambda: uv.update({key: pick(values)})

        def route():
            name, entry = pick(["eel", "fox"]), {"index": "other"}
            if self.chance(0.5):
                entry["extra"] = "cuda"
                self.files["pyproject.toml"]["project"]["optional-dependencies"]["cuda"] += [name]
            uv["sources"][name] = [entry]

        name = pick(NAMES)
        below = {"package": {"name": pick(NAMES[:3])}}
        return [
            route,
            route,
            put("constraint-dependencies", [f"{name}<3"], [f"{name}<9"]),
            put("override-dependencies", [f"{name}==2"], [f"{name}; os_name == 'never'"]),
            put("override-dependencies", [below | {"dependencies": [f"{name}==1"]}]),
            put("exclude-dependencies", [name], [below | {"dependencies": [name]}]),
            put("dependency-groups", {"lint": {"requires-python": ">=3.13"}}),
            put("environments", ["sys_platform == 'linux'", "sys_platform == 'win32'"]),
            put("dependency-metadata", [{"name": name, "requires-dist": ["fox"]}]),
            put("resolution", "lowest-direct"),
            put("prerelease", "allow"),
            put("build-constraint-dependencies", ["ant<3"]),
            put("default-groups", ["lint"], []),
        ]

    def edited(self):
        """A copy with one change, which may or may not matter to the lock."""
        random = self.random
        other = deepcopy(self)
        other.random = random
        document = random.choice(list(other.files.values()))
        project, lines = document["project"], other.some_list()
        edits = [
            lambda: lines.append(other.line()),
            lambda: lines and lines.pop(),
            lambda: lines.extend(lines[:1]),
            lines.reverse,
            lambda: project.update(version="2"),
            lambda: project.update(description="new"),
            lambda: project.update({"requires-python": random.choice([">=3.9", f">={PYTHON}.0"])}),
            lambda: project["optional-dependencies"].update(new=[]),
            lambda: document["dependency-groups"].update(new=other.lines()),
            lambda: document["tool"]["uv"].update(package=True),
            lambda: other.uv.pop(random.choice(sorted(other.uv.keys() - {"sources"}))),
            lambda: other.uv["sources"].get("part", {}).update(editable=True),
            *random.sample(other.settings, 5),
        ]
        random.choice(edits)()
        return other

    def save(self, project):
        for file, document in self.files.items():
            project.write(file, tomlkit.dumps(document))

    def selection(self):
        """The extras and groups of a view."""
        pick = self.random.sample
        return pick(EXTRAS, self.random.randrange(3)), pick(GROUPS, self.random.randrange(2))
