"""Kernel PCA on more rows than a stored matrix would allow: python examples/kernel_pca.py [ROWS]"""

import sys

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.datasets import make_circles

from gramsvm import KernelOperator

n_rows = int(sys.argv[1]) if len(sys.argv) > 1 else 80_000
X, ring = make_circles(n_rows, factor=0.3, noise=0.05, random_state=0)
K = KernelOperator(X.astype(np.float32), gamma=2)


def centred_product(vector):
    """The kernel matrix of the centred features, times a vector."""
    sums = K @ (vector - vector.mean())
    return sums - sums.mean()


centred = LinearOperator(K.shape, centred_product, dtype=np.float64)
variances, directions = eigsh(centred, k=3, ncv=10, tol=1e-4)
components = directions * np.sqrt(variances)

# No direction in the plane separates two rings, but one of these does.
agreement = max(abs(np.corrcoef(component, ring)[0, 1]) for component in components.T)
print(f"{n_rows:,} rows, whose matrix would take {8 * n_rows**2 / 1e9:.3g} GB")
print(f"The best of three components has a correlation of {agreement:.3f} with the ring")
assert agreement > 0.95
