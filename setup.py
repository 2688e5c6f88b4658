"""Build the modules in C, if there is a compiler. All else is in pyproject.toml."""

import platform
import sys
import sysconfig

from setuptools import Extension, setup

# The stable ABI has buffers from Python 3.11 on, and does not cover the builds without a GIL.
stable = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
modules = [
    Extension(
        f"cocobridge._core.compiled.{name}",
        [f"cocobridge/_core/compiled/{name}.c"],
        optional=True,
        py_limited_api=stable,
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if stable else [],
        # Polygons have to round as in pycocotools, whose wheels for x86 fuse no multiplication with an addition.
        extra_compile_args=["-ffp-contract=off"] if platform.machine() == "x86_64" else [],
    )
    for name in ("rle", "sorting")
]
setup(ext_modules=modules, options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable else {})
