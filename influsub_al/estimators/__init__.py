"""scikit-learn estimators seen as outputs, features and a loss."""
