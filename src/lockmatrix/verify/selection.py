"""Which probes there are, which of them apply to an environment, and what each is told."""

from collections.abc import Collection, Sequence

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.model.project import Project, Target
from lockmatrix.model.results import BINARIES, CONFORMANCE, ENGINE
from lockmatrix.stack.protocol import GRAMMAR_BACK_ENDS, PROBES, Request

#: The fields of a request that a probe is told, beside the device. It sees no other, so targets
#: that agree in these get the same answer from the same packages.
_TOLD = {
    "imports": (
        *("target", "accelerator", "stand_in", "is_swapped", "left_out", "system_libraries"),
        *("project_root", "packages", "imports", "sources", "side_sources", "skip_imports"),
        *("is_users", "dependencies"),
    ),
    "optional-import": ("project_root", "optional_imports", "lazy_imports"),
    "bitmask": ("accelerator", "stand_in"),
    "kernel-launch": ("accelerator", "archs"),
    "tool-calls": ("tool_parsers", "keep_tags"),
    "generate": ("model",),
    "soak": ("duration",),
    ENGINE: ("project_root", "matcher"),
    CONFORMANCE: ("schemas",),
}
_WITHOUT_XGRAMMAR = ("imports", "optional-import")
#: These are about importing, so each starts in an interpreter that has imported nothing.
STARTS_COLD = ("imports", "optional-import")
#: These take longest, and should start first.
SLOWEST = ("bitmask", "imports", "generate", ENGINE, "soak")


def known_probes(project: Project, asked: Sequence[str] = ()) -> list[str]:
    """The probes asked for, or all, in the order of the report. Refuses an unknown name."""
    known = [BINARIES, *PROBES, *project.commands]
    for name in asked:
        if name not in known:
            raise InputError(
                f"there is no probe `{name}`{did_you_mean(name, known)}",
                hint=f"the probes are {', '.join(known)}",
            )
    return [name for name in known if not asked or name in asked]


def left_out_by(
    asked: Sequence[str], project: Project, target: Target, packages: Collection[str]
) -> tuple[str, ...]:
    """The probes that would have run with these packages, had no others been asked for."""
    names = known_probes(project) if target.platform.runs_here() else [BINARIES]
    others = [name for name in names if asked and name not in asked]
    return tuple(n for n in others if n not in PROBES or not why_not(n, project, packages))


def built_in_probes(names: Sequence[str]) -> list[str]:
    """Those of the names that stand for a probe of ours which runs in the environment."""
    return [name for name in names if name in PROBES]


def why_not(name: str, project: Project, packages: Collection[str]) -> str:
    """Why a built-in probe does not apply to an environment. Empty if it does."""
    if name == "optional-import" and not project.optional_imports:
        return "nothing is listed under [optional-imports]"
    if name == ENGINE and not project.engine.matcher:
        return "`[engine] matcher` is not set"
    if name == CONFORMANCE and not project.engine.schemas:
        return "`[engine] schemas` is not set"
    if name == CONFORMANCE:
        has_any = any(each in packages for each in GRAMMAR_BACK_ENDS)
        return "" if has_any else f"the target has neither {' nor '.join(GRAMMAR_BACK_ENDS)}"
    if name == "bitmask" and "llguidance" in packages and "torch" in packages:
        return ""
    has_what_it_needs = name in _WITHOUT_XGRAMMAR or "xgrammar" in packages
    return "" if has_what_it_needs else "the target has no xgrammar"


def is_configured(name: str, project: Project) -> bool:
    """Whether `[engine]` asks for the probe, so that leaving it out has to show."""
    engine = project.engine
    keys = {ENGINE: engine.matcher, CONFORMANCE: engine.schemas, "tool-calls": engine.tool_parsers}
    return bool(keys.get(name))


def request_of(name: str, whole: Request) -> Request:
    """The part of what is known of a target that one probe is told."""
    told = {key: getattr(whole, key) for key in _TOLD.get(name, ())}
    return Request(name, device=whole.device, **told)
