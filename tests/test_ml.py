"""The operators of `ai.onnx.ml`, against ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, oracle, random_feeds, refusal, report, reweave

SPLITS = """nodes_treeids = [0, 0, 0, 1, 1, 1], nodes_nodeids = [0, 1, 2, 0, 1, 2],
    nodes_featureids = [0, 0, 0, 1, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
    nodes_values = [0.5, 0.0, 0.0, -0.5, 0.0, 0.0], nodes_missing_value_tracks_true = [1, 0, 0, 0, 0, 0],
    nodes_truenodeids = [1, 0, 0, 1, 0, 0], nodes_falsenodeids = [2, 0, 0, 2, 0, 0]"""
REGRESSOR = f"""TreeEnsembleRegressor<{SPLITS}, n_targets = 2, target_treeids = [0, 0, 1, 1], base_values = [1.0, 0.0],
    target_nodeids = [1, 2, 1, 2], target_ids = [0, 1, 0, 0], target_weights = [-1.0, 1.0, 0.5, 3.0]"""
CLASSIFIER = f"TreeEnsembleClassifier<{SPLITS}, class_treeids = [0, 0, 1, 1], class_nodeids = [1, 2, 1, 2]"
ENSEMBLE = """TreeEnsemble<n_targets = 1, tree_roots = [0], nodes_featureids = [0, 1], nodes_modes = uint8[2] {0, 3},
    nodes_splits = float[2] {0.5, -1}, nodes_truenodeids = [1, 0], nodes_trueleafs = [0, 1],
    nodes_falsenodeids = [2, 1], nodes_falseleafs = [1, 1],
    leaf_targetids = [0, 0, 0], leaf_weights = float[3] {1, 2, 4}>"""
VECTORS = "support_vectors = [1.0, 0.0, -1.0, 1.0, 0.5, -2.0], kernel_params = [0.3, 0.5, 2.0]"
SVC = f"""SVMClassifier<{VECTORS}, vectors_per_class = [1, 1, 1], coefficients = [1.0, -0.7, -0.4, 0.6, 0.9, -1.0],
    rho = [0.1, -0.2, 0.05], classlabels_ints = [3, 5, 7]"""


def model(nodes, outputs="float[] y", version=3, inputs="float[n, 2] x"):
    text = (
        f'<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": {version}]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    )
    return onnx.parser.parse_model(text.replace(" = ml.", " = ai.onnx.ml."))


def assert_runs(built, tmp_path, *flags):
    feeds = {"x": np.float32(2 * np.random.default_rng(0).standard_normal((40, 2)))}
    if any(node.op_type.startswith(("Imputer", "TreeEnsembleReg")) for node in built.graph.node):
        feeds["x"][::7] = np.nan
    onnx.save(built, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", feeds["x"])
    reweave("run", tmp_path / "m.onnx", "--inputs", tmp_path, "--outputs", tmp_path / "out", *flags)
    expected = oracle(built, feeds)
    assert_close([np.load(tmp_path / f"out/output_{i}.npy") for i in range(len(expected))], expected)
    shapes = [output["shape"] for output in report("info", tmp_path / "m.onnx")["outputs"]]
    assert shapes == [["n", *result.shape[1:]] for result in expected]


@pytest.mark.parametrize(
    "node",
    [
        "Scaler<offset = [1.0, 2.0], scale = [2.0, 3.0]>",
        'Normalizer<norm = "MAX">',
        'Normalizer<norm = "L1">',
        'Normalizer<norm = "L2">',
        "Binarizer<threshold = 0.5>",
        "Imputer<imputed_value_floats = [4.0, 5.0], replaced_value_float = nan>",
        "OneHotEncoder<cats_int64s = [0, 1, -1]>",
        "FeatureVectorizer<inputdimensions = [3]>",
        "LinearRegressor<targets = 2, coefficients = [1.0, 2.0, 3.0, -4.0], intercepts = [0.5, 1.0]>",
        f'SVMRegressor<{VECTORS}, n_supports = 3, coefficients = [1.0, -2.0, 0.5], rho = [0.1], kernel_type = "POLY">',
        "SVMRegressor<coefficients = [1.0, -2.0], rho = [0.1], kernel_params = [0.0, 0.0, 0.0], one_class = 1>",
        REGRESSOR + ">",
        REGRESSOR + ', aggregate_function = "AVERAGE", post_transform = "SOFTMAX">',
        REGRESSOR + ', aggregate_function = "MAX">',
        ENSEMBLE,
    ],
    ids=lambda node: node.partition("<")[0],
)
def test_transformers_and_regressors(node, tmp_path):
    assert_runs(model(f"y = ml.{node}(x)", version=5 if node == ENSEMBLE else 3), tmp_path)


@pytest.mark.parametrize(
    "node",
    [
        """LinearClassifier<classlabels_ints = [4, 9], coefficients = [1.0, 2.0, -1.0, -2.0], intercepts = [0.5, -0.5],
            post_transform = "LOGISTIC">""",
        "LinearClassifier<classlabels_ints = [0, 1], coefficients = [1.0, 2.0], intercepts = [0.5]>",
        SVC + ', kernel_type = "RBF">',
        SVC + ', kernel_type = "SIGMOID", prob_a = [-2.0, -1.0, -3.0], prob_b = [0.1, 0.0, -0.1]>',
        f"""SVMClassifier<{VECTORS}, vectors_per_class = [2, 1], coefficients = [1.0, 0.7, -1.7], rho = [0.1],
            classlabels_ints = [0, 1], kernel_type = "RBF">""",
        CLASSIFIER
        + ", class_ids = [0, 1, 2, 1], class_weights = [0.5, 0.4, 0.7, 0.2], classlabels_int64s = [2, 4, 6]>",
        CLASSIFIER
        + """, class_ids = [0, 0, 0, 0], class_weights = [-1.0, 0.5, 0.2, -0.4], classlabels_int64s = [0, 1],
            base_values = [0.1], post_transform = "LOGISTIC">""",
    ],
    ids=lambda node: node.partition("<")[0],
)
def test_classifiers(node, tmp_path):
    assert_runs(model(f"label, y = ml.{node}(x)", "int64[] label, float[] y"), tmp_path)


def test_a_forest_of_two_classes_votes_with_chances(tmp_path):
    """As scikit-learn predicts. ONNX Runtime 1.26 takes these weights for margins."""
    node = (
        CLASSIFIER + ", class_ids = [0, 0, 0, 0], class_weights = [0.1, 0.45, 0.0, 0.3], classlabels_int64s = [0, 1]>"
    )
    onnx.save(model(f"label, y = ml.{node}(x)", "int64[] label, float[] y"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.float32([[0, 0], [1, -1]]))
    reweave("run", tmp_path / "m.onnx", "--inputs", tmp_path, "--outputs", tmp_path / "out")
    results = [np.load(tmp_path / f"out/output_{i}.npy") for i in range(2)]
    assert_close(results, [np.int64([0, 1]), np.float32([[0.9, 0.1], [0.25, 0.75]])])


def test_strings_pass_between_operators(tmp_path):
    nodes = """
        word, scores = ml.LinearClassifier<classlabels_strings = ["a", "b"], coefficients = [1.0, 2.0, -1.0, 0.0],
            intercepts = [0.0, 0.0]>(x)
        axes = Constant<value_ints = [1]>()
        column = Unsqueeze(word, axes)
        both = Concat<axis = 1>(column, column)
        first = Constant<value_ints = [0]>()
        one = ml.ArrayFeatureExtractor(both, first)
        y = ml.LabelEncoder<keys_strings = ["b", "c"], values_floats = [2.0, 3.0], default_float = 7.0>(one)
        z = ml.CategoryMapper<cats_strings = ["a"], cats_int64s = [5]>(word)"""
    assert_runs(model(nodes, "float[] y, int64[] z"), tmp_path)


def test_check_sees_through_categories_and_maps(tmp_path):
    nodes = """
        hot = ml.OneHotEncoder<cats_strings = ["a", "b"], zeros = 0>(x)
        flat = Flatten(hot)
        same = Identity(flat)
        label, scores = ml.LinearClassifier<classlabels_strings = ["no", "yes"], coefficients = [1.0, 2.0, WEIGHT, 0.0],
            intercepts = [0.0, 0.0]>(same)
        y = ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores)"""
    for name, weight in (("a", "-1.0"), ("b", "-1.5")):
        built = model(
            nodes.replace("WEIGHT", weight), "string[9] label, seq(map(string, float)) y", 1, "string[9, 1] x"
        )
        onnx.save(built, tmp_path / f"{name}.onnx")
    assert report("optimize", tmp_path / "a.onnx", "-o", tmp_path / "out.onnx", "--check")["check"]["agrees"]
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    refusal("compare", tmp_path / "a.onnx", tmp_path / "b.onnx")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("truenodeids = [1,", "truenodeids = [0,", "cycle"),
        ("featureids = [0,", "featureids = [9,", "feature"),
        ("target_ids = [0,", "target_ids = [5,", "target"),
        ("nodes_values = [0.5,", "nodes_values = [", "'nodes_values' has 5"),
    ],
)
def test_a_broken_tree_is_an_error(old, new, words, tmp_path):
    onnx.save(model(f"y = ml.{REGRESSOR.replace(old, new)}>(x)", inputs="float[30, 2] x"), tmp_path / "m.onnx")
    assert words in refusal("run", tmp_path / "m.onnx")


@pytest.mark.parametrize(("first", "second", "joined"), [(3, 1, 3), (1, 3, 3), (5, 1, 1)])
def test_joining_across_versions(first, second, joined, tmp_path):
    head = model("s = ml.Scaler<offset = [1.0], scale = [2.0]>(x)", "float[n, 2] s", first)
    tail = model(f"y = ml.{REGRESSOR}>(s)", "float[n, 2] y", second, "float[n, 2] s")
    onnx.save(head, tmp_path / "head.onnx")
    onnx.save(tail, tmp_path / "tail.onnx")
    reweave("edit", tmp_path / "head.onnx", "-o", tmp_path / "out.onnx", "--append", tmp_path / "tail.onnx")
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert {opset.domain: opset.version for opset in result.opset_import}["ai.onnx.ml"] == joined
    feeds = random_feeds(head)
    assert_close(oracle(result, feeds), oracle(tail, {"s": oracle(head, feeds)[0]}))


def test_joining_upgrades_the_first_label_encoder(tmp_path):
    head = model('s = ml.LabelEncoder<classes_strings = ["a", "b"]>(x)', "string[n] s", 1, "int64[n] x")
    tail = model('y = ml.LabelEncoder<keys_strings = ["b"], values_int64s = [7]>(s)', "int64[n] y", 2, "string[n] s")
    onnx.save(head, tmp_path / "head.onnx")
    onnx.save(tail, tmp_path / "tail.onnx")
    reweave("edit", tmp_path / "head.onnx", "-o", tmp_path / "out.onnx", "--append", tmp_path / "tail.onnx")
    assert oracle(onnx.load(tmp_path / "out.onnx"), {"x": np.int64([0, 1, 2])})[0].tolist() == [-1, 7, -1]
