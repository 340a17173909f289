"""Makes the modules beside a config importable, for the config and later for its provider."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

from paddle_lite.compat.user_code import is_library, is_ours


@dataclass(frozen=True)
class _EarlierLoad:
    folders: list[Path]
    modules_before: frozenset[str]


_earlier = _EarlierLoad([], frozenset())


def make_importable(config: Path) -> None:
    """Puts the working directory, then the config's folder, first on the path.

    What the last config imported from its folders is forgotten: such a module may declare layers when it is
    imported, and two configs' folders may each hold a `dataprovider.py`.
    """
    global _earlier
    for name in sys.modules.keys() - _earlier.modules_before:
        if _lies_in(name, _earlier.folders):
            del sys.modules[name]
    folders = [Path.cwd(), config.resolve().parent]
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])
    importlib.invalidate_caches()
    _earlier = _EarlierLoad(folders, frozenset(sys.modules))


def _lies_in(module_name: str, folders: list[Path]) -> bool:
    package = module_name.partition(".")[0]
    homes = [home for folder in folders for home in (folder / package, folder / f"{package}.py")]
    file = getattr(sys.modules[module_name], "__file__", None) if homes else None
    if not isinstance(file, str) or is_ours(module_name):
        return False
    return any(Path(file).is_relative_to(home) for home in homes) and not is_library(file)
