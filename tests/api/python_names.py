"""The public names of the Python package, read from its source so that nothing is imported.

A module is public if no part of its name starts with an underscore. Its public names are those of
its `__all__`. Without one, they are what it defines, and for a package also what it imports from
Gangline's other modules.
"""

import ast
import functools
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "python"


@functools.cache
def module_files():
    files = {}
    for file in sorted(SOURCE.glob("gangline/**/*.py")):
        name = ".".join(file.relative_to(SOURCE).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = file
    return files


@functools.cache
def statements(module):
    """Those at the top level, and those under an `if` there, such as `if TYPE_CHECKING`."""
    found = []
    for node in ast.parse(module_files()[module].read_text()).body:
        found += node.body if isinstance(node, ast.If) else [node]
    return found


def names_defined_by(node):
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return [node.name]
    if isinstance(node, ast.Assign):
        targets = node.targets
    elif isinstance(node, ast.AnnAssign):
        targets = [node.target]
    else:
        return []
    leaves = [leaf for target in targets for leaf in getattr(target, "elts", [target])]
    return [leaf.id for leaf in leaves if isinstance(leaf, ast.Name)]


@functools.cache
def definitions(module):
    return {name: node for node in statements(module) for name in names_defined_by(node)}


@functools.cache
def imports(module):
    """What it takes from Gangline's other modules, as {its name here: (module, its name there)}."""
    found = {}
    for node in statements(module):
        if not isinstance(node, ast.ImportFrom) or node.module not in module_files():
            continue
        for alias in node.names:
            if alias.name == "*":
                found.update({name: (node.module, name) for name in exports(node.module)})
            else:
                found[alias.asname or alias.name] = (node.module, alias.name)
    return found


def exports(module):
    if "__all__" in definitions(module):
        return ast.literal_eval(definitions(module)["__all__"].value)
    names = list(definitions(module))
    if module_files()[module].name == "__init__.py":
        names += imports(module)
    return [name for name in names if not name.startswith("_")]


def origin(module, name):
    """The module that defines what `module` calls `name`, and its name there."""
    if name in definitions(module) or f"{module}.{name}" in module_files():
        return module, name
    return origin(*imports(module)[name])


def methods(module, class_name):
    """The class's public methods and properties, with those of its bases in Gangline."""
    node = definitions(module).get(class_name)
    if not isinstance(node, ast.ClassDef):
        return []
    found = [member.name for member in node.body if isinstance(member, ast.FunctionDef)]
    for base in map(ast.unparse, node.bases):
        prefix, _, name = base.rpartition(".")
        if prefix in imports(module):
            found += methods(*origin(".".join(imports(module)[prefix]), name))
        elif base in definitions(module) or base in imports(module):
            found += methods(*origin(module, base))
    return [name for name in found if not name.startswith("_")]


def public_objects():
    """Each function, class and constant, as {its origin: each (module, name) that gives it}."""
    objects = {}
    for module in module_files():
        if "._" in module:
            continue
        for name in exports(module):
            home = origin(module, name)
            if ".".join(home) not in module_files():
                objects.setdefault(home, []).append((module, name))
    return objects
