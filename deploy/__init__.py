"""Running it: the local fleet and its supervisor."""
