"""Build ``csrc/`` as one static library and link each Cython module against it."""

import gc
import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_clib import build_clib
from setuptools.modified import newer_group


def find(folder: str, pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path(folder).rglob(pattern))


if sys.platform == "win32":
    CORE_FLAGS, GLUE_FLAGS, LIBRARIES = ["/std:c11", "/O2", "/fp:precise"], ["/std:c11"], []
else:
    # Without contraction, every instruction set rounds alike and so gives the same bits.
    SHARED_FLAGS = ["-std=c11", "-ffp-contract=off", "-fvisibility=hidden", "-g0"]
    CORE_FLAGS = [*SHARED_FLAGS, "-O3", "-fno-trapping-math", "-fno-math-errno"]
    GLUE_FLAGS = [*SHARED_FLAGS, "-O1"]  # inner loops are in csrc/, and -O2 takes twice as long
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

# A free-threaded Python has no stable ABI. No module claims to be safe without the GIL, so such an
# interpreter takes it back on import.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# The headers under holler/ are the C that `export` also writes out, so they ship in the wheel.
HEADERS, SOURCES = find("csrc", "*.h") + find("holler", "*.h"), find("csrc", "*.c")
INCLUDES = ["csrc", "holler"]
KEPT_ROLLED = {"csrc/control/loop.c"}  # -O3 triples its code and its build, and gains no speed

core = {
    "sources": SOURCES,
    "include_dirs": INCLUDES,
    "cflags": CORE_FLAGS,
    "obj_deps": {"": HEADERS},
}


class BuildCore(build_clib):
    """Compile on every core. setuptools, which would use one, then only makes the archive."""

    def build_libraries(self, libraries: list) -> None:
        def compile_one(source: str) -> None:
            (target,) = self.compiler.object_filenames([source], output_dir=self.build_temp)
            if self.force or newer_group([source, *HEADERS], target):
                flags = CORE_FLAGS
                if source in KEPT_ROLLED and "-O3" in flags:
                    flags = ["-O2", "-ftree-vectorize", *(flag for flag in flags if flag != "-O3")]
                self.compiler.compile(
                    [source], self.build_temp, include_dirs=INCLUDES, extra_postargs=flags
                )

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(compile_one, SOURCES))
        super().build_libraries(libraries)


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        include_dirs=INCLUDES,
        depends=HEADERS + SOURCES,
        libraries=["holler", *LIBRARIES],
        extra_compile_args=GLUE_FLAGS,
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )


# Cython's own support code goes in one module and not in each, which halves their compilation.
SUPPORT = "holler._cython"
modules = [extension(SUPPORT, [])] + [
    extension(source.removesuffix(".pyx").replace("/", "."), [source])
    for source in find("holler", "*.pyx")
]

if __name__ == "__main__":  # Cython's worker processes may import this file
    gc.disable()  # Cython would spend a fifth of its time there, to save little memory
    setup(
        libraries=[("holler", core)],
        cmdclass={"build_clib": BuildCore},
        ext_modules=cythonize(
            modules,
            build_dir="build/cython",
            compiler_directives={"language_level": 3, "autotestdict": False, "auto_pickle": False},
            shared_utility_qualified_name=SUPPORT,
            nthreads=min(os.cpu_count() or 1, 8),
        ),
        options={
            "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
            "build_ext": {"parallel": os.cpu_count()},
        },
    )
