"""Whole methods: encoders, classifiers, saved models and search indexes."""
