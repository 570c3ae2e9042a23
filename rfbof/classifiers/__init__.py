"""Classifiers for the pictures' vectors, their calibration, and their scores."""
