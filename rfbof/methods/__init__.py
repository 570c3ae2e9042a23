"""Whole methods: their settings and presets, fitting, saved models and heat maps."""
