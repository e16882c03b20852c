"""Packages that must be built, with a back end of their own that needs no index."""

import io
import json
import tarfile

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import pathlib, zipfile
def build_wheel(folder, *args, **options):
    name = "NAME-1-py3-none-any.whl"
    files = {str(path): path.read_text() for path in pathlib.Path("NAME").glob("*.*")}
    files["NAME-1.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1\\n"
    files["NAME-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
    files["NAME-1.dist-info/RECORD"] = "".join(f"{path},,\\n" for path in files)
    with zipfile.ZipFile(pathlib.Path(folder, name), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name
"""


def write_package(project, folder, name, code="", *, is_named=True, backend=BACKEND):
    """Unless it `is_named`, only a build can tell the package's name."""
    table = f'[project]\nname = "{name}"\nversion = "1"\n' if is_named else ""
    project.write(f"{folder}/pyproject.toml", PYPROJECT + table)
    project.write(f"{folder}/backend.py", backend.replace("NAME", name))
    project.write(f"{folder}/{name}/__init__.py", code)


def add_failing_sdist(index, name, words, *, has_metadata=False):
    """Publish version 1, whose build prints the words and fails."""
    add_sdist(index, name, f"raise SystemExit({words!r})", has_metadata=has_metadata)


def add_sdist(index, name, code="", requires=(), *, has_metadata=False, version="1", **options):
    """Publish a release. Its build `requires` some packages, and first runs the code."""
    file = index.add(f"{name} {version}", tag="sdist", **options)
    backend = BACKEND.replace("NAME-1", f"NAME-{version}")
    backend = backend.replace("\\nVersion: 1", f"\\nVersion: {version}")
    files = {
        "pyproject.toml": PYPROJECT.replace("[]", json.dumps(list(requires))),
        "backend.py": code + backend.replace("NAME", name),
        f"{name}/__init__.py": "",
    }
    if has_metadata:
        files["PKG-INFO"] = file.metadata
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    file.data = buffer.getvalue()


def leaving_mark(path):
    """Code for a build or a module, which shows that it ran by creating a file."""
    return f"open({str(path)!r}, 'w').close()\n"
