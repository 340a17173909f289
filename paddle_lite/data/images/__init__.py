"""Images in binary files."""
