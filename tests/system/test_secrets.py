"""No token reaches a lock or any output, wherever in a URL it stands.

A token is a core of letters and digits, which no encoding changes, and then some other characters.
"""

import random
import string
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.torches import keep_only, publish

from lockmatrix.system import redaction

ALPHANUMERIC = string.ascii_letters + string.digits
IN_LOGINS = "-_~[]!$*+=,;"

PLACES = {
    "user": "http://{token}@{host}/{path}",
    "password": "http://ci:{token}@{host}/{path}",
    "folder": "http://{host}/{token}/{path}",
    "query": "http://{host}/{path}?token={token}",
}
#: How the URL is written: with the token spelt out, with a variable for it, or as one variable.
WAYS = ("spelt out", "${TOKEN}", "${URL}")
USES = {
    "--index-url": "simple",
    "--extra-index-url": "simple",
    "--find-links": "links/torch",
    "requirement": "files/torch-2.13.0%2Bcpu-py3-none-any.whl",
    "extra-indexes": "simple",
    "torch.index": "simple",
    "UV_DEFAULT_INDEX": "simple",
    "LOCKMATRIX_TORCH_MIRROR": "simple",
}
# A folder that a project's own file spells out cannot be told from any other.
CASES = [
    (use, place, way)
    for use, place, way in product(USES, PLACES, WAYS)
    if use.isupper() or (place, way) != ("folder", "spelt out")
    if not use.isupper() or way == "spelt out"
]
BOTH_FORMATS = 'accelerator = "cpu"\n[targets.toml]\noutput = "pylock.toml.toml"'


def unless_in_sample(case):
    """Mark a case as slow, but for a third of them, spread over the uses, places and ways."""
    use, place, way = case
    turn = [*USES].index(use) + [*PLACES].index(place) + WAYS.index(way)
    return case if use.isupper() or turn % 3 == 0 else pytest.param(*case, marks=pytest.mark.slow)


def configure(project, patch, use, url):
    config, line = "", "torch"
    if use.startswith("--"):
        line = f"{use} {url}\ntorch"
    elif use == "requirement":
        line = f"torch @ {url}"
    elif use == "extra-indexes":
        config = f'extra-indexes = ["{url}"]'
    elif use == "torch.index":
        config = f'torch.index = "{url}"'
    else:
        patch.setenv(use, url)
        config = 'torch.index = "cpu"' if "TORCH" in use else ""
    project.configure(f"{config}\n{BOTH_FORMATS}", pip=line, toml=line)


@pytest.mark.parametrize(("use", "place", "way"), list(map(unless_in_sample, CASES)))
@pytest.mark.sampled
def test_a_token_is_in_no_lock_and_no_output(
    project, new_index, monkeypatch, tmp_path, use, place, way
):
    chance = random.Random(f"{use} {place} {way}")
    core = "Z" + "".join(chance.choices(ALPHANUMERIC, k=chance.randint(12, 40)))
    token = core + "".join(chance.choices(IN_LOGINS if "@" in PLACES[place] else "-_~", k=4))
    server = new_index()
    server.add("torch 2.13.0+cpu")
    server.credentials = {"user": f"{token}:", "password": f"ci:{token}"}.get(place)
    server.prefix = f"/{token}" if place == "folder" else ""
    server.query = f"?token={token}" if place == "query" else ""
    url = PLACES[place].format(token=token, host=server.host, path=USES[use])
    monkeypatch.setenv("TOKEN", token)
    monkeypatch.setenv("URL", url)
    written = {"spelt out": url, "${TOKEN}": url.replace(token, way), "${URL}": way}[way]
    configure(project, monkeypatch, use, written)
    (kept := tmp_path / "kept").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(kept))

    output = ""
    for command in ("lock --format json", "check --online", "sync -t toml"):
        output += project.run("-v", *command.split(), expect=0).text
    server.failure = 500
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    for command in ("lock --upgrade", "verify -t pip --output result.json"):
        output += project.run("-v", *command.split(), expect=3).text

    locks = project.read("requirements/pip.txt") + project.read("pylock.toml.toml")
    saved = [project.root / "result.json", *kept.glob("*/*")]
    assert core not in locks + output + "".join(path.read_text() for path in saved)
    if way != "spelt out" and use != "torch.index":
        assert way in project.read("requirements/pip.txt")


@given(
    core=st.text(ALPHANUMERIC, min_size=6, max_size=30).map("Zq7x{}".format),
    tail=st.text(IN_LOGINS + "/@#? ", max_size=4),
    place=st.sampled_from(
        [*PLACES.values(), "http://{token}.example/{path}", "http://h/{path}#{token}"]
    ),
    scheme=st.sampled_from(["http", "https", "git+https", "git+ssh"]),
    around=st.sampled_from(["{}", "`{}`", "cannot fetch ({}): no", '"{}",\n"x@y"']),
)
def test_any_token_in_a_variable_is_redacted(core, tail, place, scheme, around):
    if scheme == "git+ssh" and place == PLACES["user"]:
        return  # there the user is `git`, and no secret
    token = core + (tail if "@" in place else "")
    written = place.replace("http", scheme).format(token="${TOKEN}", host="h:1", path="a/b")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN", token)
        redaction.forget_secrets()
        text = around.format(redaction.expand_url(written))

    assert core in text
    assert core not in redaction.redact(text) + redaction.redact_foreign(text)


@pytest.mark.parametrize(
    "password", ["S3CRET" * 40, "S3CRET[x]", "S3CRET/x", "S3CRET x", "S3CRET#x"]
)
@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url https://ci:{}@127.0.0.1:9/simple --no-such-option",
        "a b @ https://ci:{}@127.0.0.1:9/a.whl",
        "a @ https//ci:{}@127.0.0.1:9/a.whl ; nonsense",
        "--index-url https://ci:{}@127.0.0.1:port/simple",
    ],
)
def test_a_malformed_line_is_shown_without_its_password(project, line, password):
    project.configure(cpu=line.format(password))
    for verb in ("check", "lock"):
        run = project.run(verb, "--format", "json", expect=2)
        assert "requirements/cpu.in:1: cannot read" in run.err
        assert "S3CRET" not in run.text


@pytest.mark.parametrize(
    "place", ["lockmatrix.toml", "pyproject.toml", "--with", "UV_DEFAULT_INDEX"]
)
def test_so_is_a_malformed_url_anywhere_else(project, monkeypatch, place):
    url = "https://ci:S3CRET/ x@127.0.0.1:9/a.whl"
    config = {
        "lockmatrix.toml": f'extra-indexes = ["{url}"]',
        "pyproject.toml": 'inputs = ["pyproject.toml"]',
    }
    project.configure(config.get(place, ""), cpu="a")
    project.write("pyproject.toml", f'[project]\nname = "e"\ndependencies = ["a @ {url}"]')
    if place == "UV_DEFAULT_INDEX":
        monkeypatch.setenv(place, url)
    command = ["verify", "--with", f"a @ {url}"] if place == "--with" else ["lock"]

    assert "S3CRET" not in project.run(*command, expect=2).text


def test_a_variable_with_more_than_a_url_in_it_is_refused(project, monkeypatch):
    monkeypatch.setenv("EXTRA", "--extra-index-url https://127.0.0.1:9/S3CRET/simple")
    project.configure(cpu="${EXTRA}")
    run = project.refused(status=2)
    assert "EXTRA must hold a URL alone" in run.err
    assert "S3CRET" not in run.text


def test_a_lock_with_a_variable_is_current_where_the_variable_is_unset(project, index, monkeypatch):
    monkeypatch.setenv("URL", f"http://{index.host}/files/{index.add('a 1').filename}")
    monkeypatch.setenv("INDEX", index.url)
    project.configure(cpu="--extra-index-url ${INDEX}\na @ ${URL}")
    project.lock()
    monkeypatch.delenv("URL")
    monkeypatch.delenv("INDEX")
    assert project.check().codes == []


@pytest.mark.parametrize("value", ["rocm7.2", "2.13.0", "triton-rocm", "requirements"])
@pytest.mark.parametrize("url", ["http://{host}/${{FLAVOUR}}", "http://ci:${{FLAVOUR}}@{host}/s"])
def test_a_variables_value_is_left_alone_outside_urls(
    project, index, vendor, monkeypatch, url, value
):
    publish(index, vendor)
    keep_only(vendor, "rocm7.2")
    monkeypatch.setenv("FLAVOUR", value)
    project.configure(f'torch.index = "{url.format(host=vendor.host)}"', rocm="torch")

    run = project.plan()

    assert run.moves["rocm", "torch"] == (None, "2.13.0+rocm7.2")
    assert run.moves["rocm", "triton-rocm"] == (None, "3.8")
    assert run.json["files"] == ["requirements/rocm.txt"]


@pytest.mark.parametrize(
    ("folder", "is_hidden"),
    [
        ("AcmeRobotics", False),
        ("py311-cu128-prod", False),
        ("a1B2c3D4e5F6", True),
        ("ab-123e4567-e89b-12d3-a456-426614174000", True),
    ],
)
def test_a_pylock_keeps_an_ordinary_folder_and_warns_of_a_hidden_one(
    project, index, monkeypatch, folder, is_hidden
):
    index.add("six 1")
    index.prefix = f"/{folder}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.host}/{folder}/simple")
    project.configure('output = "pylock.cpu.toml"', cpu="six")

    run = project.lock()

    assert (folder not in project.read("pylock.cpu.toml")) == is_hidden
    assert ("pip and uv may be unable to install it" in run.err) == is_hidden


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("?author=bob&design=v2&key=a.whl", "?author=bob&design=v2&key=a.whl"),
        ("?private_token=x&raw=true", "?raw=true"),
        ("?sv=1&sig=x#sha256=0", "?sv=1#sha256=0"),
        ("?X-Amz-Credential=x&X-Amz-Signature=y&apiKey=z", ""),
        ("?token=${TOKEN}", "?token=${TOKEN}"),
    ],
)
def test_only_parameters_that_are_named_as_credentials_are_dropped(query, kept):
    assert redaction.without_credentials(f"https://h/a.whl{query}") == f"https://h/a.whl{kept}"


@pytest.mark.parametrize("use", sorted(set(USES) - {"requirement"}))
@pytest.mark.parametrize("login", ["ci:S3CRET", "S3CRET"])
def test_an_index_with_a_login_and_no_scheme_is_refused(project, monkeypatch, tmp_path, use, login):
    configure(project, monkeypatch, use, f"{login}@127.0.0.1:9/simple")
    (kept := tmp_path / "kept").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(kept))

    run = project.run("-v", "lock", expect=2)

    assert "S3CRET" not in run.text + "".join(path.read_text() for path in kept.glob("*/*"))


def test_a_pylock_loses_a_token_once_its_target_line_is_deleted(project, index, monkeypatch):
    index.add("six 1")
    index.prefix = "/a1B2c3D4e5F6"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.host}{index.prefix}/simple")
    project.configure('output = "pylock.cpu.toml"', cpu="six")
    project.lock()
    clean = project.read("pylock.cpu.toml")
    index.add("six 2")
    lines = clean.replace("/****", index.prefix).splitlines(keepends=True)
    project.write("pylock.cpu.toml", "".join(line for line in lines if "# target:" not in line))

    project.lock()

    assert project.read("pylock.cpu.toml") == clean
