"""Ready-to-run configs. `paddle-lite train --config=NAME` runs one; they are never imported."""
