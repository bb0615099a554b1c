"""Stands in for your build system: compiles a C file of this folder, and loads it."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from pathlib import Path


def load(source, *flags):
    compiler, source = shlex.split(os.environ.get("CC", "cc")), Path(__file__).with_name(source)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, source.stem + ".so")
        command = [*compiler, "-O2", "-shared", "-fPIC", *flags, source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(library))
