"""A task's declared files. Workers and the API both hash them."""
