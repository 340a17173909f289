"""Changes to a table that happen whole or not at all.

The code that plans a change does all that can fail or allocate, touches nothing that can be seen, and returns
a list of compiled calls. Python runs signal handlers only between bytecodes, and `commit` runs none between
those calls, so Ctrl-C arrives before the first or after the last.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from paddle_lite._kernels.basic_operations import call_each

Change: TypeAlias = Callable[[], object]
commit = call_each


def assignment(target: object, **attributes: object) -> Change:
    """A change that sets these attributes at once, with no Python code in between."""
    return partial(vars(target).update, attributes)
