"""The version of this package. Asking the installer for it would slow every start."""

VERSION = "0.2.0"
