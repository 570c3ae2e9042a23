"""The random forest on uint8 rows."""
