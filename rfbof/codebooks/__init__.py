"""Codebooks: sample descriptors, learn a vocabulary, pool each bag into one vector."""
