"""Local descriptors and whole-image features."""
