"""The admin's pages, one module for each subject. Importing a module registers its pages."""

from importlib import import_module
from pkgutil import walk_packages

for module in walk_packages(__path__, prefix=f"{__name__}."):
    import_module(module.name)
