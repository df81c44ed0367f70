"""Rules on the package layout that import-linter cannot express."""

import ast
from pathlib import Path

import grimp
import pytest

REPOSITORY = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = {
    ".".join(path.parent.relative_to(root).parts): path.parent
    for root, name in ((REPOSITORY, "ocnet"), (REPOSITORY / "platform", "ocplatform"))
    for path in (root / name).rglob("__init__.py")
}
SUBPACKAGES = sorted(name for name in PACKAGE_DIRECTORIES if "." in name)


def read_declared_modules(package):
    tree = ast.parse((PACKAGE_DIRECTORIES[package] / "__init__.py").read_text())
    return next(ast.literal_eval(node.value) for node in tree.body if ast.unparse(node).startswith("__all__"))


@pytest.fixture(scope="module")
def import_graph():
    return grimp.build_graph("ocnet", "ocplatform", cache_dir=None)


@pytest.mark.parametrize("package", SUBPACKAGES)
def test_package_declares_modules_that_others_import(import_graph, package):
    children = {child.rpartition(".")[2] for child in import_graph.find_children(package)}
    imported = {
        child
        for child in children - {name.rpartition(".")[2] for name in SUBPACKAGES if name.startswith(f"{package}.")}
        for importer in import_graph.find_modules_that_directly_import(f"{package}.{child}")
        # The subpackages of one layer may use each other's modules.
        if importer.split(".")[:2] != package.split(".")[:2]
    }
    assert imported <= set(read_declared_modules(package)) <= children


@pytest.mark.parametrize("package", sorted(set(PACKAGE_DIRECTORIES) - {"ocplatform.cli", "ocplatform.stages"}))
def test_package_has_at_most_15_modules(package):
    assert len(list(PACKAGE_DIRECTORIES[package].glob("[!_]*.py"))) <= 15
