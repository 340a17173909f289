"""scikit-learn estimators over the shipped models."""

from paddle_lite.sklearn.estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]
