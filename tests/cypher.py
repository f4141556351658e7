"""A stored graph through FalkorDB's own client, for queries that the product does not have."""

from falkordb import FalkorDB


def directly(graph):
    pool = graph.database.primary_of(graph.name).client.connection_pool
    return FalkorDB(connection_pool=pool).select_graph(graph._stored_name)
