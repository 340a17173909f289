"""Decompression, lines, and the formats whose lines hold numbers."""
