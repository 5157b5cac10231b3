"""User input to a checked, scaled `Problem`, and a result back to the user's container."""
