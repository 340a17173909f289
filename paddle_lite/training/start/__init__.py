"""Where a run begins: afresh, resumed, or from another model."""
