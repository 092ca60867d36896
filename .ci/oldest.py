"""Print the oldest version that pyproject.toml allows of each dependency but torch."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for each in map(Requirement, project["dependencies"] + project["optional-dependencies"]["cluster"]):
    if each.name != "torch":
        (oldest,) = (bound.version for bound in each.specifier if bound.operator == ">=")
        print(f"{each.name}=={oldest}")
