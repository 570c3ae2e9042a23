"""The kinds of classifier that `classifier.type` may name."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.forest import ForestSettings
from rfbof.classifiers.linear import LinearSettings
from rfbof.classifiers.python import PythonSettings
from rfbof.classifiers.svm import SVMSettings
from rfbof.core.kinds import Registry

CLASSIFIERS = Registry(ClassifierSettings, ForestSettings, LinearSettings, SVMSettings, PythonSettings)
DEFAULT_CLASSIFIER = "forest"


def _parse_classifier(stored: Any) -> Classifier:
    if isinstance(stored, Classifier):
        return stored
    return CLASSIFIERS.kind_of(stored).record.model_validate(stored)


AnyClassifierSettings = Annotated[SerializeAsAny[ClassifierSettings], BeforeValidator(CLASSIFIERS.parse)]
AnyClassifier = Annotated[SerializeAsAny[Classifier], BeforeValidator(_parse_classifier)]
