"""The costs of sampled negatives, and the search for each user's best items.

Threads take whole rows or users, so no two write the same value.
"""

include "ranking/contrast.pxi"
include "ranking/best_items.pxi"
