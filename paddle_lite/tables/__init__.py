"""Fixed and keyed tables, and the store that holds a job's parameters."""
