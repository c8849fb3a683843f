"""Search spaces, and the feasible instances in them."""
