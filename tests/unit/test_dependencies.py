"""The declared dependencies match the imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from helpers.paths import PROJECT_ROOT

PROJECT_METADATA = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def parse_package_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_a_declared_dependency():
    nodes = [
        node for path in (PROJECT_ROOT / "vadscan").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {name.partition(".")[0] for name in names} - {*sys.stdlib_module_names, "vadscan"}
    declared, distributions = set(map(parse_package_name, PROJECT_METADATA["dependencies"])), packages_distributions()
    extras = {name for name in imported if not declared & set(map(parse_package_name, distributions.get(name, ())))}
    assert extras == {"apprise", "distributed", "ultralytics"}


def test_every_dependency_has_lower_and_upper_version_bounds():
    requirements = [
        *PROJECT_METADATA["dependencies"],
        *(requirement for extra in PROJECT_METADATA["optional-dependencies"].values() for requirement in extra),
    ]
    assert [
        parse_package_name(requirement)
        for requirement in requirements
        if not (">=" in requirement and "<" in requirement)
    ] == ["tzdata"]
