"""Support vector machines on SIMD CPUs and any GPU, with scikit-learn's interface.

Change ``from sklearn.svm import SVC`` to ``from gramsvm import SVC``.
"""

from gramsvm._classifiers import SVC, NuSVC
from gramsvm._gram import devices, gram, gram_product
from gramsvm._load import load, load_checkpoint
from gramsvm._native import VERSION
from gramsvm._nystroem import Nystroem
from gramsvm._one_class import OneClassSVM
from gramsvm._operator import KernelOperator
from gramsvm._regressors import SVR, NuSVR
from gramsvm._ridge import KernelRidge
from gramsvm._search import GridSearchCV

__version__ = VERSION
__all__ = [
    "SVC",
    "SVR",
    "GridSearchCV",
    "KernelOperator",
    "KernelRidge",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "devices",
    "gram",
    "gram_product",
    "load",
    "load_checkpoint",
]
