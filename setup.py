"""Build ``csrc/`` as one static library and link each Cython module against it."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup


def find(folder: str, pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path(folder).rglob(pattern))


if sys.platform == "win32":
    CORE_FLAGS, GLUE_FLAGS, LIBRARIES = ["/std:c11", "/O2", "/fp:precise"], ["/std:c11"], []
else:
    # Without contraction, every instruction set rounds alike and so gives the same bits.
    SHARED_FLAGS = ["-std=c11", "-ffp-contract=off", "-fvisibility=hidden", "-g0"]
    CORE_FLAGS = [*SHARED_FLAGS, "-O3", "-fno-trapping-math", "-fno-math-errno"]
    GLUE_FLAGS = [*SHARED_FLAGS, "-O2"]
    LIBRARIES = ["m", "pthread"]

if os.environ.get("HOLLER_SANITIZE"):  # for `.ci/run sanitizers`
    CHECKS = [
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
        "-g1",
    ]
    CORE_FLAGS += [*CHECKS, "-O1", "-fno-wrapv"]
    GLUE_FLAGS += [*CHECKS, "-O0"]
    LIBRARIES = ["asan", "ubsan", *LIBRARIES]

# The headers under holler/ are the C that `export` also writes out, so they ship in the wheel.
HEADERS, SOURCES = find("csrc", "*.h") + find("holler", "*.h"), find("csrc", "*.c")

core = {
    "sources": SOURCES,
    "include_dirs": ["csrc", "holler"],
    "cflags": CORE_FLAGS,
    "obj_deps": {"": HEADERS},
}


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        include_dirs=["csrc", "holler"],
        depends=HEADERS + SOURCES,
        libraries=["holler", *LIBRARIES],
        extra_compile_args=GLUE_FLAGS,
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


# Cython's own support code goes in one module and not in each, which halves their compilation.
SUPPORT = "holler._cython"
modules = [extension(SUPPORT, [])] + [
    extension(source.removesuffix(".pyx").replace("/", "."), [source])
    for source in find("holler", "*.pyx")
]

if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        libraries=[("holler", core)],
        ext_modules=cythonize(
            modules,
            build_dir="build/cython",
            compiler_directives={"language_level": 3, "autotestdict": False, "auto_pickle": False},
            shared_utility_qualified_name=SUPPORT,
            nthreads=min(os.cpu_count() or 1, 8),
        ),
        options={
            "bdist_wheel": {"py_limited_api": "cp311"},
            "build_ext": {"parallel": os.cpu_count()},
        },
    )
