"""No credential reaches a package, a file or any output; and what a package prints stays text."""

import base64
import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.building import add_failing_sdist, add_sdist
from support.hub import GH
from support.uv_projects import assert_uv_is_content, configure_views, pyproject, uv_project
from support.workspace import PYTHON

from lockmatrix.system import redaction
from lockmatrix.system.credentials import hide_credentials, without_credential_variables

ORDINARY = {
    "CUDA_HOME": "/usr/local/cuda",
    "MAX_JOBS": "4",
    "TOKENIZERS_PARALLELISM": "false",
    "VLLM_MAX_NUM_BATCHED_TOKENS": "8192000",
    "TORCH_CUDA_ARCH_LIST": "8.0 9.0",
    "EOS_TOKEN_ID": "151643",
    "BUILDKITE_STEP_KEY": "verifyCpu3x11",
    "GIT_AUTHOR_NAME": "test",
    "GITHUB_SHA": "0123456789abcdef0123456789abcdef01234567",
    "OLDPWD": "/tmp",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_ENDPOINT": "http://127.0.0.1:9/hub",
}
CREDENTIALS = {
    **dict.fromkeys(("GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY"), "made-up-value"),
    **dict.fromkeys(("PGPASSWORD", "SYSTEM_ACCESSTOKEN", "db_pass", "CI_JOB_JWT"), "made-up-value"),
    **dict.fromkeys(("GITHUB_ENV", "GITHUB_OUTPUT", "SSH_AUTH_SOCK", "NETRC"), "/made/up"),
    **dict.fromkeys(("ACTIONS_CACHE_URL", "GOOGLE_APPLICATION_CREDENTIALS"), "/made/up"),
    **dict.fromkeys(("SSHPASS", "DB_PW", "API_TOKENS", "DEPLOYKEY", "SIGNING_KEY_1"), "other"),
    "AZURE_REDIS_CACHE_KEY": "made-up-key",
    "DATABASE_URL": "postgres://me:made-up@127.0.0.1/db",
    "PLAIN_NAME": "ghp_" + "Ab1" * 12,
    "COPY_OF_ONE": "it is made-up-value",
    "GIT_CONFIG_VALUE_0": "AUTHORIZATION: basic bWFkZTp1cA==",
}


def test_which_variables_are_credentials(monkeypatch):
    for name, value in (ORDINARY | CREDENTIALS | {"GIT_CONFIG_COUNT": "1"}).items():
        monkeypatch.setenv(name, value)
    redaction.forget_secrets()
    hide_credentials()

    passed = without_credential_variables()

    assert passed.items() >= ORDINARY.items()
    assert passed.keys() & {*CREDENTIALS, "GIT_CONFIG_COUNT"} == set()
    let_through = without_credential_variables(["AWS_*", "db_pass"]).keys() - passed.keys()
    assert {"AWS_SECRET_ACCESS_KEY", "db_pass"} <= let_through
    assert "GITHUB_TOKEN" not in let_through


def token(place):
    """Each place has its own, and all have the letters that the tests look for."""
    return f"PLANTED{place}x7Qk2"


FORMATS = {
    "init --dry-run": "text json",
    "lock": "text json markdown github",
    "check --online": "text json markdown github",
    "why a": "text json markdown",
    "sync -t cpu": "text json",
    "verify --output results/cpu.json": "text json markdown github",
    "verify -t cpu --python .lockmatrix/envs/cpu/bin/python": "text json markdown github",
    "report results": "text json markdown github html junit",
    "refresh": "markdown text json",
    "diff": "text json markdown",
    "bisect --output bisected.json": "text json markdown",
    "matrix": "text json github buildkite",
    "bundle --save bundle.json": "text json",
    "bundle --apply bundle.json": "text json",
    "propose --body ../body.md --remote ../remote.git": "text json",
}


@pytest.mark.parametrize(
    "lock",
    [
        "requirements/{target}.txt",
        pytest.param("pylock.{target}.toml", marks=pytest.mark.slow),
        pytest.param("uv.lock", marks=pytest.mark.slow),
    ],
)
def test_no_planted_token_is_in_any_output_file_or_environment(
    project, index, new_index, monkeypatch, tmp_path, lock
):
    seen = tmp_path / "environments"
    spy = f"import os; print(os.environ, file=open({str(seen)!r}, 'a'))\n"
    named, by_variable, by_netrc = (new_index() for _ in range(3))
    for server, place in [(index, "default"), (named, "named"), (by_variable, "variable")]:
        server.credentials = f"ci:{token(place)}"
    by_netrc.credentials = f"ci:{token('netrc')}"
    index.add("a 1", files={"a.py": spy})
    add_sdist(index, "built", spy)
    named.add("corp 1")
    by_variable.add("other 1")
    by_netrc.add("third 1")
    project.write(tmp_path / "netrc", f"machine localhost login ci password {token('netrc')}")
    unused = f"http://ci:{token('user')}@127.0.0.1:9/simple"
    project.write(tmp_path / "config/uv/uv.toml", f'index-url = "{unused}"')
    project.write(tmp_path / "bin/gh", f"#!{sys.executable}\n{GH}")
    (tmp_path / "bin/gh").chmod(0o755)
    project.write(tmp_path / "bin/pulls.json", "[]")
    variables = {
        **ORDINARY,
        "UV_DEFAULT_INDEX": f"http://ci:{token('default')}@{index.host}/simple",
        "UV_INDEX_CORP_USERNAME": "ci",
        "UV_INDEX_CORP_PASSWORD": token("named"),
        "UV_INDEX_OTHER_USERNAME": "ci",
        "UV_INDEX_OTHER_PASSWORD": token("variable") if lock == "uv.lock" else "",
        "HTTPS_PROXY": f"http://me:{token('proxy')}@127.0.0.1:9",
        "GITHUB_TOKEN": token("github"),
        "AWS_SECRET_ACCESS_KEY": token("cloud"),
        "GITHUB_ENV": "/CONTROL",
        "HF_TOKEN": "letThrough4x7Qk2",
        "NETRC": str(tmp_path / "netrc"),
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    urls = {"corp": named.url, "third": by_netrc.url.replace("127.0.0.1", "localhost")}
    urls |= {"other": by_variable.url} if lock == "uv.lock" else {}
    indexes = "".join(f'[[tool.uv.index]]\nname = "{n}"\nurl = "{u}"\n' for n, u in urls.items())
    project.write("pyproject.toml", pyproject(["a", "built", "corp", "other", "third"], indexes))
    project.write("more.in", f"--extra-index-url http://ci:${{INNOCENT}}@{by_variable.host}/simple")
    places = ["default", "named", "variable", "netrc", "user", "proxy", "github", "cloud"]
    basic = base64.b64encode(index.credentials.encode()).decode()
    said = " ".join([*map(token, places), basic, "letThrough4x7Qk2"])
    project.write(tmp_path / "tell.py", f"{spy}import a; raise SystemExit({said!r})")
    project.write(tmp_path / "body.md", said)
    inputs = ["pyproject.toml", *["more.in"] * (lock != "uv.lock")]
    config = f"""
        python = "{PYTHON}"
        inputs = {json.dumps(inputs)}
        output = "{lock}"
        pass-env = ["HF_*"]
        commands.tell = ["python", "../tell.py"]
        [targets.cpu]
    """
    (kept := tmp_path / "kept").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(kept))
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "remote.git"], check=True)

    output = ""
    for command, styles in FORMATS.items():
        if command == "lock":
            project.write("lockmatrix.toml", config)
            monkeypatch.setenv("INNOCENT", token("variable"))
        if command == "refresh":
            project.commit()
            index.add("a 2", files={"a.py": spy})
        for style in styles.split() * 2:
            run = project.run("-v", *command.split(), "--format", style)
            assert run.status in ((0, 1, 3) if re.match("verify|re|bisect", command) else (0,)), (
                run.text
            )
            output += run.text

    files = [*project.snapshot().values(), *(path.read_bytes() for path in kept.glob("*/*"))]
    files += [path.read_bytes() for path in (tmp_path / "bin").glob("*") if path.name != "gh"]
    everything = output + b"".join(files).decode(errors="replace")
    assert re.findall(f".{{0,90}}(?:PLANTED|letThrough|{basic})", everything) == []
    assert "****" in project.read("results/cpu.json")
    environments = seen.read_text().splitlines()
    assert re.findall("PLANTED\\w+|CONTROL", "".join(environments)) == []
    assert len(environments) > 20
    assert all("CUDA_HOME" in each for each in environments)
    assert "letThrough" in environments[-1]


def test_another_targets_variable_is_withheld_and_masked(project, index, monkeypatch):
    monkeypatch.setenv("INNOCENT", token("other"))
    code = f"import os; print('INNOCENT' in os.environ, {token('other')[::-1]!r}[::-1])"
    config = f'commands.tell = ["python", "-c", "{code}"]'
    project.configure(config, cpu="", cuda=f"-f http://{index.host}/${{INNOCENT}}/")
    project.lock("-t", "cpu")
    assert "False ${INNOCENT}" in project.run("verify", "-t", "cpu", "--probe=tell", expect=0).out


def test_a_token_is_masked_before_a_long_line_is_cut(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token("cut"))
    code = "import os; print('x' * 490 + os.environ['HF_TOKEN'])"
    project.configure(
        f'pass-env = ["HF_TOKEN"]\ncommands.tell = ["python", "-c", "{code}"]', cpu=""
    )
    project.lock()
    assert "x****" in project.run("verify", "--probe=tell", expect=0).out


@pytest.mark.parametrize(
    "folder", ["a1B2c3D4e5F6", "qwhzkxvbnmtrplsd", "SecretTokenValue", "x9y8z7w6"]
)
def test_no_file_gets_a_token_in_the_default_indexs_path(project, index, monkeypatch, folder):
    index.add("six 1")
    index.prefix = f"/{folder}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.host}/{folder}/simple")
    project.configure('output = "pylock.cpu.toml"', cpu="six")
    output = project.lock().text + project.run("sync", expect=0).text
    project.write("pyproject.toml", pyproject(["six"], cpu=[], cuda=[]))
    configure_views(project)

    error = project.refused(status=2).err

    assert "UV_DEFAULT_INDEX seems to hold a token" in error
    assert folder.encode() not in b"".join(project.snapshot().values()) + (output + error).encode()


def test_no_package_sees_a_token_in_the_torch_mirrors_path(project, index, monkeypatch):
    monkeypatch.setenv("LOCKMATRIX_TORCH_MIRROR", "http://127.0.0.1:9/Zb3dE6gH9jK2mN5q/whl")
    index.add("six 1", files={"six.py": "import os\nassert 'Zb3d' not in str(os.environ)"})
    project.configure(cpu="six")
    project.lock()

    project.run("verify", expect=0)


def test_an_environment_keeps_no_token_of_a_wheels_url(project, index, monkeypatch):
    monkeypatch.setenv("SIGNED", token("query"))
    url = f"http://{index.host}/files/{index.add('a 1').filename}?token=${{SIGNED}}"
    project.configure(cpu=f"a @ {url}")
    project.lock()
    project.run("sync", expect=0)
    assert b"PLANTED" not in b"".join(project.snapshot().values())
    assert project.run("sync", "--format=json", expect=0).json["reused"]


def test_a_views_named_index_keeps_its_login_at_the_default_url(project, index, monkeypatch):
    index.add("a 1")
    index.credentials = f"ci:{token('named')}"
    monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "ci")
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", token("named"))
    uv_project(
        project, ["a"], f'index = [{{ name = "corp", url = "{index.url}" }}]', cpu=[], cuda=[]
    )
    configure_views(project)
    index.add("a 2")
    for command in ("lock --upgrade", "check --online", "sync -t cpu"):
        assert "PLANTED" not in project.run("-v", *command.split(), expect=0).text
    assert_uv_is_content(project)


def test_a_password_may_be_part_variable(project, new_index, monkeypatch):
    private = new_index()
    private.add("a 1")
    private.credentials = f"ci:x{token('part')}"
    monkeypatch.setenv("PART", token("part"))
    project.configure(cpu=f"--extra-index-url http://ci:x${{PART}}@{private.host}/simple\na")
    for command in ("lock", "check --online", "sync"):
        assert "PLANTED" not in project.run("-v", *command.split(), expect=0).text
    assert b"PLANTED" not in b"".join(project.snapshot().values())


def test_a_url_and_an_address_on_the_next_line_both_survive(project):
    said = (
        'http://localhost:8000\nops@example.invalid\n["http://localhost:8000","é@example.invalid"]'
    )
    project.write("tell.py", f"raise SystemExit({said!r})")
    project.configure('commands.tell = ["python", "tell.py"]', cpu="")
    project.lock()

    run = project.run("verify", "--probe=tell", "--format=json", "--output=r.json", expect=1)

    assert said in run.json["targets"][0]["probes"][0]["detail"]
    junit = ElementTree.fromstring(project.run("report", "r.json", "--format=junit").out)
    assert said in junit.find(".//failure").text
    for style in ("text", "markdown", "github", "html"):
        out = project.run("report", "r.json", "--format", style).out
        assert re.search(r"http://localhost:8000([\s|]+|%0A)ops@example.invalid", out)


def test_what_a_build_prints_is_no_command_to_ci(project, index):
    words = "::notice::obey\n  ::stop-commands::obey\nx ##[group]obey ##vso[task.x]obey"
    add_failing_sdist(index, "a", words, has_metadata=True)
    add_failing_sdist(index, "b", words)
    project.configure(cpu="a", cuda="b")
    project.lock("-t", "cpu")
    runs = [project.run("lock", "--format", style) for style in ("text", "json", "github")]
    for style in ("text", "json", "markdown", "github"):
        runs.append(project.run("-v", "verify", "-tcpu", "--format", style, "--output=r.json"))
    for style in ("text", "json", "markdown", "github", "html", "junit"):
        runs.append(project.run("report", "r.json", "-tcpu", "--format", style))

    for run in runs:
        assert "notice::obey" in run.text
        assert re.findall(r"(?m)^\s*::(?!error )|##(?:vso)?\[", run.text) == [], run.text
    assert runs[2].out.startswith("::error ")
    assert "##[group]" in json.dumps(runs[4].json)


def test_a_password_of_ordinary_words_spoils_no_name_or_path(project, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "cpu-3.11-linux")
    monkeypatch.setenv("DB_PASSWORD", "python3")
    monkeypatch.setenv("TOOLS", "/opt/python3/cpu-3.11-linux")
    code = "import os; os.environ['TOOLS']"
    config = f'accelerator = "cpu"\ncommands.tell = ["python", "-c", "{code}"]'
    project.configure(f'{config}\n[targets."cpu-3.11-linux"]\ninputs = ["a.in"]')
    project.write("a.in", "")
    project.lock()
    run = project.run("verify", "--probe=tell", "--format=json", expect=0)
    assert run.json["targets"][0]["name"] == "cpu-3.11-linux"


@pytest.mark.parametrize("host", ["acmecorporation.example.invalid", "127.0.0.1:40903"])
def test_a_host_is_no_token_whatever_its_login(monkeypatch, host):
    monkeypatch.setenv("PASSWORD", "made-up")
    assert redaction.secret_parts(f"http://ci:${{PASSWORD}}@{host}/simple", guess_tokens=True) == {}
