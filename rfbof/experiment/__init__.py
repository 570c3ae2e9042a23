"""Configs, units of work, their cache, and the statistics of their results."""
