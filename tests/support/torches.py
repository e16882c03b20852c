"""A tiny torch for every accelerator, and a look inside the environments that get it."""

import subprocess

from lockmatrix.verify.interpreter import inspect, python_in


def add_torch(index, version, *requires):
    label = version.partition("+")[2]
    hip = "7.2" if label.startswith("rocm") else None
    cuda = None if label and "nv" not in label else "13.0"
    files = {
        "torch/__init__.py": f"from . import version\n__version__ = {version!r}\n",
        "torch/version.py": f"__version__ = {version!r}\nhip = {hip!r}\ncuda = {cuda!r}\n",
    }
    return index.add(f"torch {version}", *requires, files=files)


def publish(index, vendor):
    """torch 2.13.0 in each build, and an `engine` that needs torch and triton."""
    index.add_versions("six", "1", "2")
    index.add("sympy 1")
    index.add("nvidia-cublas 13")
    index.add("triton 3.8", files={"triton/__init__.py": "maker = 'upstream'\n"})
    index.add("engine 1", "torch", "triton")
    add_torch(index, "2.13.0", "sympy", "nvidia-cublas", "triton==3.8")
    add_torch(vendor, "2.13.0+cpu", "sympy")
    for label, triton in [("xpu", "triton-xpu"), ("rocm7.2", "triton-rocm")]:
        vendor.add(f"{triton} 3.8", files={"triton/__init__.py": f"maker = {triton!r}\n"})
        add_torch(vendor, f"2.13.0+{label}", "sympy", triton)


def keep_only(vendor, label):
    """One index mirrors all of PyTorch's, so leave it the builds of just one."""
    for name, file in list(vendor.files.items()):
        if file.project == "torch" and not file.version.endswith(f"+{label}"):
            del vendor.files[name]


def installed(folder):
    return {name: str(version) for name, version in inspect(python_in(folder)).versions.items()}


def evaluate(folder, code):
    command = [python_in(folder), "-Ic", code]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
