"""Model files that cross between Python and the command, and the manual's Python."""

import json
import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

import gramsvm

ROOT = Path(__file__).parents[2]
IRIS = ROOT / "data" / "iris.csv"
FIXTURES = ROOT / "tests" / "fixtures"


def command(*arguments):
    """The command as `cargo build` leaves it."""
    return subprocess.check_output([ROOT / "target" / "debug" / "gramsvm", *arguments], text=True).split()


def test_the_command_reads_our_models(data, tmp_path):
    model, rows = tmp_path / "m", tmp_path / "rows"
    fitted = gramsvm.NuSVC(probability=True).fit(*data)
    fitted.save(model)
    dump_svmlight_file(*data, str(rows), zero_based=False)
    assert_array_equal(np.array(command("predict", model, rows), int), fitted.predict(data[0]))
    loaded = gramsvm.load(model)
    assert loaded.get_params() == fitted.get_params()
    assert_array_equal(loaded.predict_proba(data[0]), fitted.predict_proba(data[0]))

    iris = pd.read_csv(IRIS)
    reordered = iris[iris.columns[3::-1]]
    fitted = gramsvm.SVC().fit(reordered, iris.species)
    fitted.save(model)
    assert (
        command("predict", model, IRIS)
        == list(fitted.predict(reordered))
        == list(gramsvm.load(model).predict(reordered))
    )


def test_we_read_the_commands_models_with_their_scaling_and_columns(tmp_path):
    model, iris = tmp_path / "m", pd.read_csv(IRIS)
    command("train", IRIS, "-o", model)
    assert list(gramsvm.load(model).predict(iris.to_numpy()[:, :4])) == command("predict", model, IRIS)
    command("train", IRIS, "-o", model, "--target", "petal_width")
    assert_allclose(gramsvm.load(model).predict(iris), np.array(command("predict", model, IRIS), float))
    command("svm-train", ROOT / "data" / "iris.train", model)
    x, y = load_svmlight_file(ROOT / "data" / "iris.test")
    assert gramsvm.load(model).score(x, y) > 0.9


def test_a_commands_checkpoint_takes_data_frames_by_heading(tmp_path):
    iris, checkpoint = pd.read_csv(IRIS), tmp_path / "c"
    command("train", IRIS, "-o", tmp_path / "m", "--checkpoint", checkpoint)
    plain, turned = (
        gramsvm.load_checkpoint(checkpoint).partial_fit(frame, iris.species)
        for frame in (iris, iris.iloc[:, ::-1])
    )
    assert_array_equal(plain.dual_coef_, turned.dual_coef_)
    assert len(plain.predict(iris.reindex([0, -1, 2]))) == 3


def test_bad_files_raise(tmp_path):
    with pytest.raises(FileNotFoundError):
        gramsvm.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="not a model file"):
        gramsvm.load(IRIS)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/kernels.md", "docs/dask.md"])
def test_the_manuals_python_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    # Dask's workers import the main module, and with -c there is none to run again.
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning:gramsvm", "-c", "\n".join(blocks)],
        cwd=tmp_path,
        check=True,
    )


def test_a_version_1_pickle_with_class_weights_predicts_as_it_did():
    model = pickle.loads((FIXTURES / "version-1-class-weights.pickle").read_bytes())
    classes, probabilities = json.loads((FIXTURES / "version-1-class-weights.json").read_text())
    probes = np.arange(9)[:, None] / 2 - 1
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.predict(probes).tolist() == classes
        assert_allclose(each.predict_proba(probes)[:, 1], probabilities, atol=1e-4)
    assert model.partial_fit(probes, classes).report_["converged"]


def test_svm_predict_takes_the_most_probable_class_whatever_the_weights(tmp_path):
    (tmp_path / "rows").write_text("".join(f"0 1:{row / 2 - 1}\n" for row in range(9)))
    name = "version-2-class-weights"
    command("svm-predict", "-b", "1", tmp_path / "rows", FIXTURES / f"{name}.gramsvm", tmp_path / "out")
    classes, probabilities = json.loads((FIXTURES / f"{name}.json").read_text())
    found = np.loadtxt(tmp_path / "out", skiprows=1)[:, 0].tolist()
    assert found == [share > 0.5 for share in probabilities] != classes


def test_a_fit_whose_objectives_overflow_pickles_and_loads(data, tmp_path):
    with pytest.warns(ConvergenceWarning):
        model = gramsvm.SVC(C=1e308, max_iter=5, verbose=True).fit(*data)
    model.save(tmp_path / "m")
    for each in model, pickle.loads(pickle.dumps(model)), gramsvm.load(tmp_path / "m"):
        assert not math.isfinite(each.report_["primal_objective"])
        assert_array_equal(each.predict(data[0]), model.predict(data[0]))


def test_a_clone_of_the_commands_model_scales_as_it_did(data, tmp_path):
    x, y = data[0] * [1, 1000, 1, 1, 1, 1], 500 * data[0][:, 0]
    dump_svmlight_file(x, y, str(tmp_path / "rows"), zero_based=False)
    command("train", tmp_path / "rows", "-o", tmp_path / "m")
    loaded = gramsvm.load(tmp_path / "m")
    again = clone(loaded).fit(x, y)
    assert again.scale == "standard" and again.score(x, y) > 0.9
    assert_allclose(again.predict(x), loaded.predict(x), atol=5)
    assert again.partial_fit(x[:9], y[:9]).score(x, y) > 0.9


def test_a_version_1_pickle_of_the_commands_model_knows_its_scaling():
    model = pickle.loads((FIXTURES / "version-1-scaled.pickle").read_bytes())
    assert clone(model).scale == "standard"
    assert_allclose(model.decision_function([[-50], [200]]), [-1.03736, -0.21776], atol=1e-4)
