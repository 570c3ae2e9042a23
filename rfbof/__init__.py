"""Classical image recognition and retrieval with random-forest codebooks."""

__version__ = "0.1.0"
