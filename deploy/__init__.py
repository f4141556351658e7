"""Running it: the local fleet, restores, Flower and chaos runs."""
