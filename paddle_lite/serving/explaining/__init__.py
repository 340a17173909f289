"""Which features moved a score, and by how much. docs/explaining.md describes the method."""
