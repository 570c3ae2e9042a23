"""scikit-learn estimators over the same stage functions that the commands call."""
