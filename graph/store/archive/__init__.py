"""Moves finished runs to the blob store, reads them there, and brings them back."""
