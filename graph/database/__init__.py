"""FalkorDB itself: the connection, the queries, and the stored format."""
