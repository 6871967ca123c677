"""Searches, batches and landmarks."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_approximation, model_selection, svm
from sklearn.exceptions import FitFailedWarning

import gramsvm

GRID = [{"C": [10, 0.3], "gamma": [0.1, "scale"]}, {"kernel": ["linear"]}]


@pytest.mark.parametrize(
    ("name", "classes", "scoring"),
    [
        *(("SVC", 3, scoring) for scoring in (None, "balanced_accuracy", "f1_macro", "precision_macro")),
        *(("SVC", 2, scoring) for scoring in ("f1", "roc_auc")),
        *(("SVR", 3, scoring) for scoring in (None, "neg_root_mean_squared_error")),
    ],
)
def test_a_search_has_scikit_learns_results(name, classes, scoring, data):
    x, y = data[0], data[1] % classes
    their_loop = model_selection.GridSearchCV._run_search
    with mock.patch.object(
        model_selection.GridSearchCV, "_run_search", autospec=True, side_effect=their_loop
    ) as spy:
        ours = gramsvm.GridSearchCV(getattr(gramsvm, name)(tol=1e-7), GRID, scoring=scoring).fit(x, y)
    # Only a score that the library lacks may fall back to scikit-learn's loop.
    assert spy.called == (scoring == "precision_macro")
    theirs = model_selection.GridSearchCV(getattr(svm, name)(tol=1e-7), GRID, scoring=scoring).fit(x, y)
    assert ours.best_params_ == theirs.best_params_ and set(ours.cv_results_) == set(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if "test_score" in key:
            assert_allclose(ours.cv_results_[key], expected, atol=1e-4)
        elif key.startswith("param"):
            assert np.ma.array(ours.cv_results_[key]).tolist() == np.ma.array(expected).tolist()
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y), abs=1e-4)


def test_a_search_takes_groups_a_precomputed_kernel_and_failures(data):
    x, y = data
    folds, groups = model_selection.GroupKFold(3), np.arange(150) // 10
    plain = gramsvm.GridSearchCV(gramsvm.SVC(gamma=0.1), {"C": [1, 5]}, cv=folds).fit(x, y, groups=groups)
    given = gramsvm.GridSearchCV(gramsvm.SVC(kernel="precomputed"), {"C": [1, 5]}, cv=folds).fit(
        gramsvm.gram(x, gamma=0.1), y, groups=groups
    )
    assert_allclose(given.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    with pytest.warns(FitFailedWarning, match="infeasible"):
        assert gramsvm.GridSearchCV(gramsvm.NuSVC(), {"nu": [0.9, 0.3]}).fit(x, y == 0).best_params_ == {
            "nu": 0.3
        }


@pytest.mark.parametrize("name", ["SVC", "NuSVR", "OneClassSVM"])
def test_batches_give_the_model_of_one_fit(name, data, tmp_path):
    (x, y), make = data, lambda: getattr(gramsvm, name)(gamma=0.1, tol=1e-7)
    model = make().fit(x[:50], y[:50]).partial_fit(x[50:80], y[50:80])
    model = pickle.loads(pickle.dumps(model)).partial_fit(x[80:100], y[80:100])
    model.save_checkpoint(tmp_path / "c")
    model = gramsvm.load_checkpoint(tmp_path / "c").partial_fit(x[100:], y[100:])
    assert_allclose(model.dual_coef_, make().fit(x, y).dual_coef_, atol=1e-4)
    with pytest.raises(ValueError, match="checkpoint"):
        pickle.loads(pickle.dumps(make().fit(x, y))).partial_fit(x, y)


def test_classes_may_be_announced_and_rows_limited(data):
    x, y = data
    model = gramsvm.SVC(max_rows=60).partial_fit(x[y < 2], y[y < 2], classes=[0, 1, 2])
    assert model.decision_function(x).shape == (150, 3) and 2 not in model.predict(x)
    assert (
        2 in model.partial_fit(x[y == 2], y[y == 2]).predict(x) and len(model.support_) <= 60 + (y == 2).sum()
    )


def test_a_warm_start_saves_steps(data):
    warm, cold = gramsvm.SVC(warm_start=True).fit(*data), gramsvm.SVC(C=1.02).fit(*data)
    assert warm.set_params(C=1.02).fit(*data).n_iter_.sum() < cold.n_iter_.sum()
    assert_array_equal(warm.predict(data[0]), cold.predict(data[0]))


def test_landmarks(data, device):
    params = {"gamma": 0.2, "n_components": 40, "random_state": 3}
    ours, theirs = (
        gramsvm.Nystroem(**params, device=device).fit_transform(data[0]),
        kernel_approximation.Nystroem(**params).fit_transform(data[0]),
    )
    assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-4)
    for params in {"n_landmarks": 60}, {"multi_class": "crammer_singer"}:
        model = gramsvm.SVC(**params, device=device).fit(*data)
        assert model.report_["device"].startswith(device)
        assert model.report_["approximate"] == ("n_landmarks" in params) and model.score(*data) > 0.75


@pytest.mark.filterwarnings("ignore")
def test_folds_of_one_row_score_as_in_scikit_learn(data):
    x, y, cv = data[0][:9], data[0][:9, 0], model_selection.LeaveOneOut()
    search = gramsvm.GridSearchCV(gramsvm.SVR(), {"C": [1, 2]}, cv=cv).fit(x, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).all()


def test_a_first_batch_may_have_one_of_the_announced_classes(data):
    x, y = data
    model = gramsvm.SVC(gamma=0.1, tol=1e-6).partial_fit(x[y == 1], y[y == 1], classes=[0, 1, 2])
    assert set(model.predict(x)) == {1}
    assert_array_equal(
        model.partial_fit(x[y != 1], y[y != 1]).predict(x), svm.SVC(gamma=0.1, tol=1e-6).fit(x, y).predict(x)
    )


def test_data_that_changed_after_fit_are_not_learnt_from(data):
    x, y = data
    model = gramsvm.SVC().fit(x, y)
    x *= 100
    with pytest.raises(ValueError, match="changed since fit"):
        model.partial_fit(x, y)


def test_an_invalid_candidate_gets_the_error_score(data):
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        assert gramsvm.GridSearchCV(gramsvm.SVC(), {"C": [-1, 1]}).fit(*data).best_params_ == {"C": 1}


def test_a_small_batch_may_announce_many_classes_and_weigh_one_yet_to_come(data):
    x, y = data
    model = gramsvm.SVC(class_weight={30: 5}).partial_fit(x[:16], y[:16], classes=range(26))
    assert set(model.predict(x)) <= {0, 1, 2} and len(model.classes_) == 26
    assert model.partial_fit(x[16:20], [30] * 4).class_weight_[-1] == 5
    with pytest.warns(UserWarning, match="regression"):
        assert list(gramsvm.SVC().fit(x[:30], range(30)).predict(x[:30])) == list(range(30))


def test_a_batch_that_is_interrupted_at_its_very_end_is_not_learnt(data, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x, y = data
    model, expected = (gramsvm.SVC().partial_fit(x[:80], y[:80]) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gramsvm.SVC, "_set_fitted_attributes", interrupt)
        model.partial_fit(x[80:], y[80:])
    assert_array_equal(model.decision_function(x), expected.decision_function(x))
    for each in model, expected:
        each.partial_fit(x[80:], y[80:])
    assert_array_equal(model.dual_coef_, expected.dual_coef_)


def test_a_search_calls_a_subclasss_methods(data):
    class PrefersSmallC(gramsvm.SVC):
        def score(self, X, y):
            return -self.C

    class AlwaysZero(gramsvm.SVC):
        def predict(self, X):
            return np.zeros(len(X), int)

    class TriesOne(gramsvm.GridSearchCV):
        def _run_search(self, evaluate_candidates):
            evaluate_candidates([{"C": 7}])

    grid = {"C": [10, 0.01]}
    assert gramsvm.GridSearchCV(PrefersSmallC(), grid).fit(*data).best_score_ == pytest.approx(-0.01)
    assert gramsvm.GridSearchCV(AlwaysZero(), grid).fit(*data).best_score_ < 0.4
    assert TriesOne(gramsvm.SVC(), grid).fit(*data).best_params_ == {"C": 7}


def test_a_search_calls_its_callbacks(data):
    class Recorder:
        def __init__(self):
            self.tasks = []

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            self.tasks.append(context.task_name)

    def tasks(search):
        recorder = Recorder()
        search(gramsvm.SVC(), {"C": [1, 2]}).set_callbacks(recorder).fit(*data)
        return recorder.tasks

    assert tasks(gramsvm.GridSearchCV) == tasks(model_selection.GridSearchCV) != []


@pytest.mark.filterwarnings("ignore")
def test_a_generator_of_splits_survives_an_invalid_candidate(data):
    def search(kind):
        splits = model_selection.KFold(3).split(data[0])
        fitted = kind(gramsvm.SVC(), {"C": [-1, 1]}, cv=splits).fit(*data)
        assert fitted.cv is splits
        return fitted.cv_results_["mean_test_score"]

    assert_allclose(search(gramsvm.GridSearchCV), search(model_selection.GridSearchCV))


def test_a_failed_trial_is_not_said_to_have_stopped_early(data, recwarn):
    gramsvm.GridSearchCV(gramsvm.NuSVC(), {"nu": [0.9, 0.3]}).fit(data[0], data[1] == 0)
    assert [warning.category for warning in recwarn] == [FitFailedWarning]
