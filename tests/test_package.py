"""The top level is lazy when it runs, and typed when it is checked."""

import inspect
import subprocess
import sys
from pathlib import Path

import sepnb


def test_the_stub_and_all_list_the_same_names():
    stubbed = [name for name in dir(sepnb) if not inspect.ismodule(getattr(sepnb, name))]
    assert {name for name in stubbed if not name.startswith("_")} == set(sepnb.__all__)
    assert (Path(sepnb.__file__).parent / "py.typed").exists()


def test_importing_loads_nothing_large():
    code = "import sys, sepnb.study; print(*{'torch', 'matplotlib', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
