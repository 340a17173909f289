"""Makes the modules beside a config importable, for the config and later for its provider."""

import importlib
import sys
from pathlib import Path

from paddle_lite.compat.user_code import is_library, is_ours

# The folders of the last config, and the modules that were there before it ran.
_earlier: tuple[list[Path], frozenset[str]] = [], frozenset()


def make_importable(config: Path) -> None:
    """Puts the working directory, then the config's folder, first on the path.

    What the last config imported from its folders is forgotten: such a module may declare layers when it is
    imported, and two configs' folders may each hold a `dataprovider.py`.
    """
    global _earlier
    earlier_folders, modules_before = _earlier
    for name in sys.modules.keys() - modules_before:
        if _lies_in(name, earlier_folders):
            del sys.modules[name]
    folders = [Path.cwd(), config.resolve().parent]
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])
    importlib.invalidate_caches()
    _earlier = folders, frozenset(sys.modules)


def _lies_in(module_name: str, folders: list[Path]) -> bool:
    package = module_name.partition(".")[0]
    roots = [root for folder in folders for root in (folder / package, folder / f"{package}.py")]
    file = getattr(sys.modules[module_name], "__file__", None) if roots else None
    if not isinstance(file, str) or is_ours(module_name):
        return False
    return any(Path(file).is_relative_to(root) for root in roots) and not is_library(file)
