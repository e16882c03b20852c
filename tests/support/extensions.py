"""Three releases of torch, and the extensions that were published while each was the newest."""

from support.native import NEW, OLD, add_native, fatbin, library

STABLE, NEWER_STABLE = "aoti_torch_get_dim", "torch_new_call"
#: By version: the upload date, the CUDA major, the symbols and the GPU code.
TORCHES = {
    "2.7.0": ("2025-04-23", 12, f"{OLD} {STABLE}", "sm70 sm80"),
    "2.8.0": ("2025-08-06", 12, f"{OLD} {STABLE}", "sm75 sm80"),
    "2.9.0": ("2025-10-15", 13, f"{OLD} {NEW} {STABLE} {NEWER_STABLE}", "sm80 sm90"),
}


def publish_torch(index, version, ballast=b"", **more_files):
    date, cuda, symbols, code = TORCHES[version]
    runtime, library_name = f"nvidia-cuda-runtime-cu{cuda}", f"libcudart.so.{cuda}"
    add_native(index, f"{runtime} {cuda}.0", {library_name: library(defines="cudaMalloc")})
    files = {
        "lib/libc10.so": library(),
        "lib/libtorch_cpu.so": library("libc10.so", defines=symbols) + ballast,
        "lib/libc10_cuda.so": library(library_name),
        "lib/libtorch_cuda.so": library(defines="_ZN2at4cuda4syncEv", nvidia=fatbin(code))
        + ballast * 2,
    }
    uploaded = f"{date}T12:00:00Z"
    add_native(index, f"torch {version}", files | more_files, runtime, uploaded=uploaded)


def publish_extension(index, release, date, uses=OLD, *requires, cuda=None, **options):
    """An extension that declares no torch, unless `requires` does."""
    needs = "libtorch_cpu.so" + (f" libcudart.so.{cuda}" if cuda else "")
    files = {"_C.so": library(needs, uses, **options)}
    return add_native(index, release, files, *requires, uploaded=f"{date}T12:00:00Z")


def publish_stack(index):
    """Every torch, and a torchcodec of which all but the last link against each of them."""
    for version in TORCHES:
        publish_torch(index, version)
    index.add("torchcodec 0.1", uploaded="2024-01-01T12:00:00Z")
    publish_extension(index, "torchcodec 0.5", "2025-07-23")
    publish_extension(index, "torchcodec 0.6", "2025-08-07")
    publish_extension(index, "torchcodec 0.7", "2025-09-08")
    publish_extension(index, "torchcodec 0.8", "2025-10-16")
    publish_extension(index, "torchcodec 1.0", "2025-12-02", STABLE, cuda=13)


def wheels_fetched(index, name=""):
    """Have the index note the wheels that lockmatrix itself asks for. Gives the growing list."""
    fetched = []

    def note(request):
        if request.is_ours and request.path.endswith(".whl") and f"/{name}" in request.path:
            fetched.append((request.path.rpartition("/")[2], request.headers["Range"]))

    index.intercept = note
    return fetched
