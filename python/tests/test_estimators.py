"""The estimators against scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_approximation, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramsvm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*NAMES, "Nystroem"])
def test_no_check_fails_that_scikit_learns_class_passes(name):
    def failures(estimator):
        results = check_estimator(estimator, on_fail=None)
        return {
            result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
        }

    theirs = failures(getattr(svm if name in NAMES else kernel_approximation, name)())
    assert {
        check: why for check, why in failures(getattr(gramsvm, name)()).items() if check not in theirs
    } == {}


@pytest.mark.parametrize("name", NAMES)
def test_defaults_are_scikit_learns(name):
    theirs = getattr(svm, name)().get_params()
    theirs |= {"cache_size": None} | ({"probability": False} if "probability" in theirs else {})
    assert theirs.items() <= getattr(gramsvm, name)().get_params().items()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_attributes_shapes_and_signs_are_scikit_learns(name, classes, container, data, device):
    x, y = container(data[0]), np.sin(data[0][:, 0]) if "SVR" in name else data[1] % classes
    params = {"tol": 1e-7} | ({} if name in ("SVC", "SVR") else {"nu": 0.43})
    ours, theirs = (
        getattr(gramsvm, name)(**params, device=device).fit(x, y),
        getattr(svm, name)(**params).fit(x, y),
    )
    assert ours.report_["converged"] and ours.report_["device"].startswith(device)
    for attribute in [
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
        "classes_",
        "offset_",
        "shape_fit_",
        "fit_status_",
    ]:
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(theirs, attribute):
            assert_allclose(
                dense(getattr(ours, attribute)), dense(getattr(theirs, attribute)), atol=1e-3, strict=True
            )
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_) and not hasattr(ours, "coef_")
    new = container(data[0] + 0.1)
    for method in filter(
        lambda method: hasattr(theirs, method), ["predict", "decision_function", "score_samples"]
    ):
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=1e-4, strict=True)
        assert_array_equal(getattr(pickle.loads(pickle.dumps(ours)), method)(new), getattr(ours, method)(new))


@pytest.mark.parametrize(
    "params",
    [
        {"decision_function_shape": "ovo"},
        {"break_ties": True},
        {"class_weight": {0: 3}},
        {"class_weight": "balanced"},
    ],
)
def test_options_of_the_linear_classifier(params, data):
    ours, theirs = (module.SVC(kernel="linear", tol=1e-7, **params).fit(*data) for module in (gramsvm, svm))
    new = np.random.default_rng(0).normal(size=(2000, 6))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.decision_function(data[0]), theirs.decision_function(data[0]), atol=1e-3)
    assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize(
    ("given", "computed"),
    [(np.uint8, np.float32), (np.float16, np.float32), (np.int32, np.float64), (np.float64, np.float64)],
)
def test_samples_become_the_narrowest_float_that_holds_them(given, computed, data):
    x = np.abs(np.round(4 * data[0])).astype(given)
    assert gramsvm.SVC().fit(x, data[1]).support_vectors_.astype(given).tolist()[0] in x.tolist()
    np.testing.assert_array_equal(gramsvm.gram(x), gramsvm.gram(x.astype(computed)), strict=True)


def test_any_container_gives_the_same_model(data):
    x, y = np.round(4 * data[0]), np.array(["c", "ä", "b"])[data[1]]
    wide, unsorted = sparse.csr_array(x), sparse.csr_matrix(x[:, ::-1])[:, ::-1]
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    expected = gramsvm.SVC(tol=1e-8).fit(x, y).decision_function(x)
    typed = [x.astype(kind) for kind in (np.float32, np.float16, np.int16, ">f8", object)]
    for form in (
        *typed,
        np.asfortranarray(x),
        np.repeat(x, 2, 1)[:, ::2],
        x.tolist(),
        wide,
        unsorted,
        sparse.coo_matrix(x),
    ):
        assert_allclose(gramsvm.SVC(tol=1e-8).fit(form, y).decision_function(form), expected, atol=1e-6)
    frame = pd.DataFrame(x, columns=list("uvwxyz"))
    model = gramsvm.SVC().fit(frame, pd.Series(y))
    assert list(model.feature_names_in_) == list("uvwxyz") and set(model.predict(frame)) == set(y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("zyxwvu")])


def test_precomputed_and_callable_kernels(data):
    x, y = data
    expected = gramsvm.SVC(gamma=1 / 6, tol=1e-7).fit(x, y).decision_function(x[:9])
    assert_allclose(
        gramsvm.SVC(kernel=rbf_kernel, tol=1e-7).fit(x, y).decision_function(x[:9]), expected, atol=1e-5
    )
    precomputed = gramsvm.SVC(kernel="precomputed", tol=1e-7).fit(rbf_kernel(x), y)
    assert_allclose(precomputed.decision_function(rbf_kernel(x[:9], x)), expected, atol=1e-5)
    by_length = gramsvm.SVC(kernel=lambda a, b: np.equal.outer([*map(len, a)], [*map(len, b)]) * 1.0).fit(
        ["a", "bb", "c", "dd"], [0, 1, 0, 1]
    )
    assert list(by_length.predict(["ee", "f"])) == [1, 0]


def test_probabilities_agree_with_predictions(data):
    model = gramsvm.SVC(probability=True, random_state=0).fit(*data)
    assert_array_equal(model.predict_proba(data[0]).argmax(axis=1), model.predict(data[0]))
    assert model.probA_.shape == (3,) and not hasattr(gramsvm.SVC(), "predict_proba")


def test_meta_estimators(data):
    def scores(module):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), module.SVC(tol=1e-6)), {"svc__C": [0.3, 3]}, n_jobs=2
        ).fit(*data)
        calibrated = CalibratedClassifierCV(module.SVC(tol=1e-6)).fit(*data)
        each = OneVsRestClassifier(module.SVC(tol=1e-6)).fit(*data)
        return (
            search.cv_results_["mean_test_score"],
            calibrated.predict_proba(data[0]),
            each.decision_function(data[0]),
        )

    for ours, theirs in zip(scores(gramsvm), scores(svm), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
    assert_allclose(
        gramsvm.SVC(multi_class="ovr", tol=1e-6).fit(*data).decision_function(data[0]), theirs, atol=1e-4
    )


@pytest.mark.parametrize(
    ("params", "error", "words"),
    [
        ({"C": -1}, ValueError, "c is -1"),
        ({"C": "big"}, TypeError, "C is 'big'"),
        ({"C": None}, TypeError, "C is None"),
        ({"degree": -2}, ValueError, "degree is -2"),
        ({"gamma": "wide"}, ValueError, "scale or auto"),
        ({"device": "tpu"}, ValueError, "auto, cpu, gpu"),
        ({"class_weight": {7: 2}}, ValueError, "class 7"),
        ({"adapter": "no such GPU"}, RuntimeError, "adapter"),
    ],
)
def test_bad_parameters_are_named(params, error, words, data):
    with pytest.raises(error, match=words):
        gramsvm.SVC(**params).fit(*data)


def test_stopping_early_warns_and_verbose_reports(data, capsys):
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert gramsvm.SVC(max_iter=5, verbose=True).fit(*data).fit_status_ == 1
    assert "iteration-limit" in capsys.readouterr().out


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_gram_and_its_product(kernel, data, device):
    x, y, params = data[0], data[0][:40] + 1, {"gamma": 0.05, "degree": 2, "coef0": 0.5}
    expected = pairwise_kernels(x, y, metric=kernel, filter_params=True, **params)
    params |= {"kernel": kernel, "device": device}
    assert_allclose(
        gramsvm.gram(x.astype(np.float32), y, **params), expected.astype(np.float32), atol=1e-4, strict=True
    )
    assert_allclose(gramsvm.gram(sparse.csr_matrix(y), **params), gramsvm.gram(y, y, **params), atol=1e-9)
    for coef in y[:, 0], y:
        assert_allclose(gramsvm.gram_product(x, y, coef, **params), expected @ coef, atol=1e-3, strict=True)
    assert device in [each["device"] for each in gramsvm.devices()]
    # Only a GPU computes float64 input in float32.
    values = gramsvm.gram(x, y, **params)
    assert (values == values.astype(np.float32)).all() == (device == "gpu")


def test_a_useless_model_warns(data):
    with pytest.warns(UserWarning, match="nearly the identity.*scale the features"):
        gramsvm.SVC(gamma="auto").fit(10_000 * data[0], data[1])
    with pytest.warns(UserWarning, match="every training row the class false.*raise C"):
        gramsvm.SVC(C=1e-3).fit(data[0], np.arange(150) % 10 == 0)


def test_the_gamma_of_gram_does_not_depend_on_which_set_comes_first(data):
    x, y = data[0][:40], 5 * data[0][40:100]
    assert_allclose(gramsvm.gram(x, y), pairwise_kernels(x, y, "rbf"), atol=1e-12)
    assert_allclose(gramsvm.gram_product(x, y, y[:, 0]), pairwise_kernels(x, y, "rbf") @ y[:, 0], atol=1e-9)
    pooled = pairwise_kernels(x, y, "rbf", gamma=1 / (x.shape[1] * np.vstack([x, y]).var()))
    assert_allclose(gramsvm.gram(x, y, gamma="scale"), pooled, atol=1e-12)
    assert_allclose(gramsvm.gram(y, x, gamma="scale"), pooled.T, atol=1e-12)


def test_uint64_labels_above_two_to_the_63(data, tmp_path):
    classes = [7, 2**64 - 2, 2**64 - 1]
    x, y = data[0], np.array(classes, np.uint64)[data[1]]
    expected = np.array(classes, np.uint64)[gramsvm.SVC(gamma=0.1, class_weight={2: 3}).fit(*data).predict(x)]
    model = gramsvm.SVC(gamma=0.1, class_weight={classes[2]: 3})
    batches = clone(model).partial_fit(x[y == 7], [7] * (y == 7).sum(), classes=classes)
    batches.partial_fit(x[y != 7], y[y != 7])
    model.fit(x, y).save(tmp_path / "m")
    for each in model, batches, pickle.loads(pickle.dumps(model)), gramsvm.load(tmp_path / "m"):
        assert_array_equal(each.predict(x), expected, strict=True)
