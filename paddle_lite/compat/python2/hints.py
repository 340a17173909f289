"""The remedies for Python 2 code that fails when it is run as Python 3."""

import re

from paddle_lite.compat.python2 import project

# By the text of the line that does not parse.
_SYNTAX_FIXES = {
    r"\bprint\s+[^(\s]": "print(...)",
    r"\bexcept\b.*,\s*\w+\s*:": "`except Error as name:`",
    r"\braise\s+[\w.]+\s*,": "`raise Error(message)`",
    r"\bexec\s+[^(\s]": "exec(...)",
    r"\blambda\s*\(|\bdef\s+\w+\((.*,)?\s*\(": "one argument, and unpack the tuple inside",
    r"<>": "!= for <>",
    r"`.+`": "repr(x) for `x`",
    r"\bur['\"]": "r'...' for ur'...'",
    r"\b\d+[lL]\b": "the number without its L",
    r"(?<![\w.])0[0-7]+\b": "octal numbers as 0o755",
}

# By the exception's message.
_RUNTIME_FIXES = {
    r"inconsistent use of tabs": "the indentation with spaces alone",
    r"no attribute 'iter(items|keys|values)'": r".\1()",
    r"no attribute 'has_key'": "`key in mapping`",
    r"no attribute 'next'": "next(iterator)",
    r"no attribute 'maxint'": "sys.maxsize",
    r"name '(unicode|basestring)' is not": r"str for \1",
    r"name 'long' is not": "int for long",
    r"name 'file' is not": "open(...) for file(...)",
    r"name 'reduce' is not": "functools.reduce",
    r"No module named 'c?StringIO'": "io.StringIO or io.BytesIO",
    r"No module named '(ConfigParser|Queue|__builtin__|copy_reg)'": r"the new name of \1",
    r"name '(cmp|unichr|reload|execfile|raw_input)' is not": r"the code without \1",
    r"'cmp' is an invalid": "key= for cmp=",
    r"(?:name|attribute) 'i(zip|map|filter)'": r"\1 for i\1",
    r"'(map|filter|zip|range|dict_\w+|UsedOnce)'.* (not subscriptable|has no|item assignment)": (
        "list(...) around it"
    ),
    r"for \+: '(range|dict_\w+)'|concatenate list \(not \"(range|dict_\w+)": "list(...) around it",
    r"codec can't decode": "encoding= where the file is opened or the pickle is loaded",
    r"'str' object has no attribute 'decode'": "open(..., encoding=...) for decode",
    r"a bytes-like object is required|must be encoded before": "bytes and text apart, with encode and decode",
    r"generator raised StopIteration": "return to end a generator",
    r"'float' object cannot be interpreted as an integer|of type 'float'|indices must be .*not float": (
        "// to divide whole numbers"
    ),
}


def fix_for(error: BaseException) -> str:
    """A remedy to end a message with, or nothing."""
    if project.current().version == 2:
        return ""
    attempts = [(_RUNTIME_FIXES, str(error))]
    if isinstance(error, SyntaxError):
        attempts.append((_SYNTAX_FIXES, error.text or ""))
    for fixes, evidence in attempts:
        for pattern, fix in fixes.items():
            if found := re.search(pattern, evidence):
                return (
                    f"; this looks like Python 2: pass --python=2, or in Python 3 write {found.expand(fix)}"
                )
    return ""
