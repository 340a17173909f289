"""Runs v1's projects, which are Python 2, with their old meaning. docs/python2.md says what users see.

`project` decides from what `versions` finds whether each file is translated, checked or left alone.

- A translated file is parsed by `syntax`. `rewriting` makes it call `meaning`, which also gives it Python 2's
  built-in names, and through `modules` its standard library.
- A checked file is valid in both versions. `rewriting` makes it call `differences`.

`strings`, `numbers` and `pickles` hold Python 2's values, and `hints` the remedies for code that fails.
"""
