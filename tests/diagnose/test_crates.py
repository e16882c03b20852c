"""A tracked Rust crate, beside its package."""

import pytest

CONFIG = '[[cargo]]\nlockfile = "rust/Cargo.lock"\ncrate = "tags"\ntracks = "xgrammar"\n'


def write_crate(project, version):
    project.write("rust/Cargo.lock", f'[[package]]\nname = "tags"\nversion = "{version}"\n')


@pytest.fixture
def tracked(project, index):
    index.add("xgrammar 0.2.4")
    project.configure(CONFIG, cpu="xgrammar")
    write_crate(project, "0.3.0+xgrammar.0.2.4")
    project.lock()
    project.commit()
    index.add("xgrammar 0.2.7")
    return project


def test_why_shows_it(tracked):
    assert (
        "crate: tags 0.3.0+xgrammar.0.2.4, at rust/Cargo.lock:3"
        in tracked.run("why", "xgrammar").out
    )
    [crate] = tracked.run("why", "xgrammar", "--format=json").json["crates"]
    assert (crate["crate"], crate["release"]) == ("tags", "0.2.4")


def test_diff_shows_it_below_its_package_whether_or_not_it_followed(tracked):
    assert tracked.run("diff", "--format=json").json["crates"] == []
    tracked.lock_despite("crate-skew", "-P", "xgrammar")
    *_, package, crate = tracked.run("diff").out.splitlines()
    assert (package.split()[0], crate.split()[:3]) == ("xgrammar", ["tags", "(crate)", "unchanged"])

    write_crate(tracked, "0.4.0+xgrammar.0.2.7")
    [crate] = tracked.run("diff", "--format=json").json["crates"]
    assert (crate["old"], crate["new"]) == (["0.3.0+xgrammar.0.2.4"], ["0.4.0+xgrammar.0.2.7"])


@pytest.mark.parametrize(
    ("version", "wanted", "precise"),
    [
        ("0.4.0+xgrammar.0.2.7", "the VERSION that ends in `+xgrammar.0.2.4`", "VERSION"),
        ("0.2.7", "0.2.4", "0.2.4"),
    ],
)
def test_the_hint_says_what_to_change_and_its_command_works(tracked, version, wanted, precise):
    write_crate(tracked, version)
    [finding] = tracked.check().findings("crate-skew")

    assert f"move `tags` to {wanted}" in finding["hint"]
    command = f"`cargo update --manifest-path rust/Cargo.toml -p tags --precise {precise}`"
    assert command in finding["hint"]
    tracked.run(*finding["hint"].split("`")[-2].split()[1:], expect=0)
    assert tracked.check().codes == []
