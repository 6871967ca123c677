"""More kernels, callables, the operator and kernel ridge."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.utils.estimator_checks import check_estimator

import gramsvm

RANDOM = np.random.default_rng(0)
X = RANDOM.random((2600, 5))
Y = np.column_stack([np.sin(4 * X[:, 0]) + X[:, 1], RANDOM.normal(size=len(X))])
CLASSES = (Y[:, 0] + 0.2 * Y[:, 1] > 0.9).astype(int) + (X[:, 2] > 0.8)

REFERENCES = {
    "laplacian": pairwise.laplacian_kernel,
    "chi2": pairwise.chi2_kernel,
    "cosine": pairwise.cosine_similarity,
    "intersection": lambda x: np.minimum(x[:, None], x).sum(2),
    "tanimoto": lambda x: x @ x.T / (cdist(x, x, "sqeuclidean") + x @ x.T),
    "matern32": Matern(1 / np.sqrt(2 / 5), nu=1.5),
    "matern52": Matern(1 / np.sqrt(2 / 5), nu=2.5),
}


def rbf(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean"))


@pytest.mark.parametrize("name", REFERENCES)
def test_a_kernel_fits_as_scikit_learn_does_on_its_matrix(name):
    x, y = X[:200], CLASSES[:200]
    matrix = REFERENCES[name](x)
    assert_allclose(gramsvm.gram(x, kernel=name), matrix, atol=1e-12)
    expected = svm.SVC(kernel="precomputed", tol=1e-8).fit(matrix, y).decision_function(matrix)
    model = gramsvm.SVC(kernel=name, gamma="auto", tol=1e-8).fit(sparse.csr_array(x), y)
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(x), expected, atol=1e-4)


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_a_callable_is_asked_for_blocks_and_then_only_about_support_vectors(n_landmarks):
    shapes = []

    def kernel(a, b):
        shapes.append((len(a), len(b)))
        return rbf(a, b)

    settings = {"tol": 1e-5, "n_landmarks": n_landmarks}
    model = gramsvm.SVC(kernel=kernel, **settings).fit(X.tolist(), CLASSES)
    assert max(rows * columns for rows, columns in shapes) <= 1 << 18
    shapes.clear()
    expected = gramsvm.SVC(gamma=1, **settings).fit(X, CLASSES).decision_function(X[:50])
    assert_allclose(model.decision_function(X[:50]), expected, atol=1e-2)
    assert shapes == [(50, len(model.support_))]
    copy = pickle.loads(pickle.dumps(model.set_params(kernel=rbf)))
    assert (copy.predict(X[:50]) == model.predict(X[:50])).all()


def test_a_callable_serves_matrices_and_its_errors_come_through():
    assert_allclose(gramsvm.gram(X[:300], X[5:20], kernel=rbf), rbf(X[:300], X[5:20]))
    assert_allclose(gramsvm.gram_product(X[:9], X, Y, kernel=rbf), rbf(X[:9], X) @ Y)
    with pytest.raises(ZeroDivisionError):
        gramsvm.SVC(kernel=lambda a, b: rbf(a, b) * (1 // (len(b) < 200))).fit(X, CLASSES)
    with pytest.raises(ValueError, match=r"returned the shape \(2, 2\)"):
        gramsvm.gram(X, kernel=lambda a, b: np.eye(2))
    with pytest.raises(ValueError, match="NaN"):
        gramsvm.gram(X, kernel=lambda a, b: np.nan * rbf(a, b))


def test_gram_fills_a_mapped_file(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "K.npy", "w+", np.float32, (700, 700))
    assert gramsvm.gram(X[:700], gamma=1, out=out) is out
    out.flush()
    assert_allclose(np.load(tmp_path / "K.npy"), rbf(X[:700], X[:700]), atol=1e-6)
    for unsuitable in out.T, out[:5], np.load(tmp_path / "K.npy", "r"), out.astype(int):
        with pytest.raises(ValueError, match="out must be"):
            gramsvm.gram(X[:700], out=unsuitable)
    with pytest.raises(ValueError, match="share memory"):
        gramsvm.gram(out, out=out)


def test_the_operator_is_scipys():
    x = X[:400].copy()
    matrix = rbf(x, x)
    operator = gramsvm.KernelOperator(x, gamma=1)
    x[:] = 0
    assert_allclose(eigsh(operator, 4)[0], np.linalg.eigvalsh(matrix)[-4:])
    assert_allclose(operator @ (1j * Y[:400]), matrix @ (1j * Y[:400]))
    assert_allclose(operator.solve(Y[:400], ridge=0.1), np.linalg.solve(matrix + 0.1 * np.eye(400), Y[:400]))
    with pytest.warns(ConvergenceWarning):
        operator.solve(Y[:400], tol=1e-20)
    oblong = gramsvm.KernelOperator(X[:30].astype(np.float32), X[:400], gamma=1)
    assert oblong.dtype == np.float32
    assert_allclose(oblong.T @ Y[:30, 0], matrix[:, :30] @ Y[:30, 0], rtol=1e-4)


@pytest.mark.parametrize(
    ("n_rows", "params"),
    [
        (2000, {"kernel": "rbf", "gamma": 5, "alpha": [1, 0.01]}),
        (2000, {}),
        (2000, {"kernel": "precomputed"}),
        (300, {"kernel": "sigmoid"}),
        (300, {"kernel": "poly", "degree": 2.5}),
        (30, {"kernel": lambda a, b, power: (1 + a @ b) ** power, "kernel_params": {"power": 2}}),
    ],
)
def test_kernel_ridge_predicts_as_scikit_learn_does(n_rows, params):
    x, new, weights = X[:n_rows], X[-50:], np.arange(n_rows) % 3
    if params.get("kernel") == "precomputed":
        x, new = rbf(x, x), rbf(new, x)
    ours, theirs = (module.KernelRidge(**params) for module in (gramsvm, kernel_ridge))
    expected = theirs.fit(x, Y[:n_rows], weights).predict(new)
    assert_allclose(ours.fit(x, Y[:n_rows], weights).predict(new), expected, atol=1e-4)


def test_kernel_ridge_passes_scikit_learns_checks():
    check_estimator(gramsvm.KernelRidge(), on_skip=None)


def test_a_ridge_model_file_loads(tmp_path):
    from gramsvm._regressors import RidgeModel

    RidgeModel(C=10, gamma=1).fit(X[:200], Y[:200, 0]).save(tmp_path / "model")
    expected = gramsvm.KernelRidge(0.1, kernel="rbf", gamma=1).fit(X[:200], Y[:200, 0]).predict(X[-9:])
    assert_allclose(gramsvm.load(tmp_path / "model").predict(X[-9:]), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["kernel_pca", "two_sample_test"])
def test_an_example_runs_on_few_rows(name):
    output = subprocess.check_output([sys.executable, f"examples/{name}.py", "1500"], text=True)
    assert "1,500 rows" in output
