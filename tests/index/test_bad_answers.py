"""An index that answers wrongly means "could not tell": never a wrong hash, nor a conflict."""

import gzip
import json
import re
import time

import pytest
from support.index import JSON_TYPE, build_wheel

from lockmatrix.index.errors import UnreachableError
from lockmatrix.model.artifacts import artifact_named
from lockmatrix.resolvers.session import Session

HTML = {"Content-Type": "text/html"}
PAGE = json.dumps({"meta": {"api-version": "1.1"}, "name": "six", "files": []}).encode()
BAD_PAGES = {
    "half a JSON page": (200, PAGE[:30], {"Content-Type": JSON_TYPE}),
    "other JSON": (200, b'{"error": "try later"}', {"Content-Type": JSON_TYPE}),
    "nothing": (200, b"", HTML),
    "nothing, of no type": (200, b"", {}),
    "a login form": (200, b'<html><form><input type="password"></form>six</html>', HTML),
    "a login notice": (200, b'<html><body><a href="/sso">Please sign in</a></body></html>', HTML),
    "a redirect loop": (302, b"", {"Location": "/simple/six/"}),
    "corrupt gzip": (
        200,
        gzip.compress(PAGE)[:12] + b"x" * 40,
        HTML | {"Content-Encoding": "gzip"},
    ),
    "a page cut short": (200, PAGE[:30], {"Content-Type": JSON_TYPE, "Content-Length": 500}),
}


def could_not_tell(project, *arguments):
    before = project.snapshot()
    run = project.run(*arguments, expect=3)
    assert "conflict" not in run.text
    assert project.snapshot() == before
    return run


def answer_pages(index, *answer):
    index.intercept = lambda handler: "/simple/" in handler.path and handler.reply(*answer)


@pytest.mark.parametrize("page", BAD_PAGES)
def test_a_bad_page_blames_no_pin(project, index, monkeypatch, tmp_path, page):
    index.add("six 1")
    project.configure(cpu="six==1")
    project.lock()
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    answer_pages(index, *BAD_PAGES[page])

    for command in ("lock", "check --online", "why six", "sync --env ../env"):
        assert index.host in could_not_tell(project, *command.split()).err


@pytest.mark.parametrize("page", ["half a JSON page", "nothing", "a login form"])
def test_nor_does_it_under_pip_tools(project, index, page):
    project.configure('resolver = "pip-tools"', cpu="six==1")
    answer_pages(index, *BAD_PAGES[page])
    could_not_tell(project, "lock")


def test_a_login_page_on_an_extra_index_does_not_let_the_default_one_in(project, index, new_index):
    index.add("six 1")
    answer_pages(private := new_index(), *BAD_PAGES["a login form"])
    project.configure(f'extra-indexes = ["{private.url}"]', cpu="six")
    could_not_tell(project, "lock")


@pytest.mark.parametrize(
    "answer",
    [
        (200, PAGE, {"Content-Type": JSON_TYPE}),
        (200, b"<html><body><h1>Links for six</h1></body></html>", HTML),
        (200, b"<!DOCTYPE html><html><body></body></html>", HTML),
    ],
)
def test_a_page_that_truly_lists_nothing_is_no_fault(project, index, new_index, answer):
    index.add("six 1")
    answer_pages(empty := new_index(), *answer)
    config = f'extra-indexes = ["{empty.url}"]\nindex-strategy = "unsafe-best-match"'
    project.configure(config, cpu="six")
    project.lock()
    assert project.pins("cpu") == {"six": "1"}


@pytest.mark.parametrize("tag", ["py3-none-any", "sdist"])
@pytest.mark.parametrize("way", ["with its length", "with no length", "as a login page"])
def test_a_download_that_is_not_whole_gives_no_hash(project, index, tag, way):
    index.hashes = False
    file = index.add("six 1", tag=tag)
    body = b"<html>Sign in</html>" if "login" in way else file.data[:-6]
    length = {"Content-Length": len(file.data) if "its" in way else None}
    index.intercept = lambda handler: (
        handler.is_ours and "/files/" in handler.path and handler.reply(200, body, length)
    )
    project.configure(cpu="six")

    assert file.filename in could_not_tell(project, "lock").err

    index.intercept = lambda handler: False
    project.lock()
    assert project.hashes("cpu", "six") == {file.sha256}


def test_a_download_that_is_cut_once_is_fetched_again(project, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    index.hashes = False
    file = index.add("six 1")
    cuts = [(200, file.data[:50], {"Content-Length": len(file.data)})]
    index.intercept = lambda handler: (
        cuts and handler.is_ours and "/files/" in handler.path and handler.reply(*cuts.pop())
    )
    project.configure(cpu="six")

    project.lock()

    assert (project.hashes("cpu", "six"), cuts) == ({file.sha256}, [])


@pytest.mark.parametrize("sha256", ["abc", "z" * 64, 7])
def test_a_hash_that_is_none_is_not_written(project, index, sha256):
    file = index.add("six 1")
    entry = {
        "filename": file.filename,
        "url": f"/files/{file.filename}",
        "hashes": {"sha256": sha256},
    }
    page = json.dumps(json.loads(PAGE) | {"files": [entry]}).encode()
    answer_pages(index, 200, page, {"Content-Type": JSON_TYPE})
    project.configure(cpu="six")
    could_not_tell(project, "lock")


def test_a_byte_at_a_time_is_given_up_on(project, index, monkeypatch):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")

    def drip(handler):
        handler.reply(200, b"", HTML | {"Content-Length": 100_000})
        for _ in range(600):
            handler.wfile.write(b" ")
            time.sleep(0.1)

    index.intercept = drip
    assert "bytes came in" in could_not_tell(project, "check", "--online").err


def downloads(index):
    """From here on, the files that are fetched whole."""
    fetched = []

    def watch(handler):
        if (handler.command, handler.headers["Range"]) == ("GET", None) and handler.path.endswith(
            ".whl"
        ):
            fetched.append(handler.path)

    index.intercept = watch
    return fetched


@pytest.mark.parametrize("headers", [{}, {"ETag": '"first"'}])
def test_a_wheel_with_no_hash_on_its_page_is_downloaded_once(project, vendor, headers):
    vendor.hashes, vendor.headers = False, headers
    wheel = vendor.add("torch 2.14.0.dev1+cpu")
    config = 'accelerator = "cpu"\ntorch.index = "nightly/cpu"\nplatform = "s390x-manylinux_2_28"'
    project.configure(config, one="torch>=2.14.0.dev0", two="torch>=2.14.0.dev0")
    fetched = downloads(vendor)

    for command in ("lock", "check --online", "verify", "lock --upgrade", "refresh"):
        project.run(*command.split(), expect=0)

    assert project.hashes("two", "torch") == {wheel.sha256}
    assert len(fetched) == 1


@pytest.mark.parametrize("has_etag", [True, False])
def test_a_cached_hash_gives_way_when_the_file_changes(project, index, has_etag):
    index.hashes, index.headers = False, {"ETag": '"first"' if has_etag else None}
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    rebuilt = index.add("six 1", files={"six.py": "rebuilt"})
    if has_etag:
        index.headers = {"ETag": '"second"'}
        assert project.check("--online").codes == ["wrong-hash"]

    project.lock("-P", "six")

    assert project.hashes("cpu", "six") == {rebuilt.sha256}


def test_metadata_in_an_unknown_compression_is_an_unreadable_wheel(project):
    name, data = build_wheel("six", "1")
    # The method is at offset 10 of each entry in the table of contents.
    project.write(name, re.sub(rb"(?s)(PK\x01\x02.{6})..", rb"\1b\0", data))
    wheel = artifact_named(name, (project.root / name).as_uri())

    with pytest.raises(UnreachableError, match="is not a readable wheel"):
        Session(project.root).client.requirements(wheel)
