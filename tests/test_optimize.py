"""The optimize and rules commands, on whole networks and on very large graphs."""

import onnx
import pytest
from harness import assert_close, attempt, load, operators, oracle, refusal, report, reweave
from networks import network
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info


def save_chain(nodes, path):
    ends = [[make_tensor_value_info(n, onnx.TensorProto.FLOAT, [4, 4])] for n in ("v0", nodes[-1].output[0])]
    onnx.save(make_model(make_graph(nodes, "g", *ends), opset_imports=[make_opsetid("", 18)], ir_version=9), path)
    return path


def unary_chain(ops, path):
    return save_chain([make_node(op, [f"v{i}"], [f"v{i + 1}"]) for i, op in enumerate(ops)], path)


def write(path, text):
    path.write_text(text)
    return path


def test_a_new_rule_file_changes_resnet18(tmp_path):
    resnet = network("resnet18")
    rules = write(tmp_path / "my.rules", "rule relu_as_max: Relu(x @ Add) => Max(x, x * 0);")
    result = report("optimize", resnet.model, "-o", tmp_path / "out.onnx", "-r", rules, "--no-std")
    assert result["fired"] == {"relu_as_max": 8}
    after = load(tmp_path / "out.onnx")
    assert operators(after).count("Max") == 8
    assert_close(oracle(after, resnet.feeds()), oracle(load(resnet.model), resnet.feeds()))


def test_resnet18_loses_its_shape_arithmetic_and_keeps_its_batch(tmp_path):
    resnet = network("resnet18")
    reweave("optimize", resnet.model, "-o", tmp_path / "out.onnx")
    after = load(tmp_path / "out.onnx")
    assert not {"Shape", "Expand", "CastLike", "BatchNormalization"} & set(operators(after))
    assert after.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    feeds = {name: value.repeat(2, 0) for name, value in resnet.feeds().items()}
    assert_close(oracle(after, feeds), oracle(load(resnet.model), feeds))


@pytest.mark.parametrize("top", ["s @ Softmax", "s"])
def test_a_deep_recursive_match_does_not_overflow_the_stack(top, tmp_path):
    model = unary_chain(["Softmax", *["Neg"] * 60_000, "Abs"], tmp_path / "in.onnx")
    rules = write(tmp_path / "r.rules", f"pattern Negs(x) = x | -Negs(x); rule drop: Abs(Negs({top})) => Abs(s);")
    reweave("optimize", model, "-o", tmp_path / "out.onnx", "-r", rules, "--no-std")
    assert operators(load(tmp_path / "out.onnx")) == ["Softmax", "Abs"]


def test_dominators_are_found_among_exponentially_many_paths(tmp_path):
    nodes = [make_node("Softmax", ["v0"], ["v1"])]
    for i in range(1, 201):
        nodes += [make_node(op, [f"v{i}"], [f"{op}{i}"]) for op in ("Relu", "Tanh")]
        nodes.append(make_node("Add", [f"Relu{i}", f"Tanh{i}"], [f"v{i + 1}"]))
    rules = write(tmp_path / "r.rules", "pattern Found = dominates(top, Elementwise, Add);")
    matches = report("match", save_chain(nodes, tmp_path / "in.onnx"), "-r", rules)["matches"]
    assert [match["bindings"] for match in matches] == [{"top": "v1"}] * 200


def test_check_keeps_a_wrong_result_from_being_written(tmp_path):
    model, out = unary_chain(["Sin", "Relu", "Cos"], tmp_path / "in.onnx"), tmp_path / "out.onnx"
    rules = write(tmp_path / "r.rules", "rule wrong: Relu(x) => Sigmoid(x);")
    assert "'v2'" in refusal("optimize", model, "-o", out, "-r", rules, "--check")
    assert not out.exists()
    assert "check" in report("optimize", model, "-o", out, "--check")


def test_only_and_skip_select_by_name(tmp_path):
    model, out = unary_chain(["Relu", "Relu", "Neg", "Neg", "Sin"], tmp_path / "in.onnx"), tmp_path / "out.onnx"
    rules = write(tmp_path / "r.rules", "rule a: Relu(r @ Relu) => r; rule b: -(-x) => x;")
    common = ("optimize", model, "-o", out, "-r", rules)
    assert report(*common, "--only", "b")["fired"] == {"b": 1}
    assert report(*common, "--no-std", "--skip", "b")["fired"] == {"a": 1}
    assert "'c'" in refusal(*common, "--only", "a,c")
    assert attempt(*common, "--param", "nothing").returncode == 2


def test_a_range_in_quotes_is_refused(tmp_path):
    model = unary_chain(["Relu"], tmp_path / "in.onnx")
    rules = write(tmp_path / "r.rules", "param ranges: table; pattern P = Relu(v) where ranges[v].max > 2;")
    table = write(tmp_path / "t.json", '{"v0": {"min": 0, "max": "3"}}')
    assert "'max' must be a number" in refusal("match", model, "-r", rules, "--param", f"ranges={table}")


def test_the_output_may_be_the_input(tmp_path):
    model = unary_chain(["Sin", "Identity", "Cos"], tmp_path / "in.onnx")
    assert "Identity" in reweave("optimize", model, "-o", model)
    assert operators(load(model)) == ["Sin", "Cos"]


def test_every_shipped_rule_has_a_doc_line_and_shows_its_source():
    rules = report("rules")["rules"]
    assert [rule["name"] for rule in rules if not rule["doc"]] == []
    assert rules[0]["source"] in reweave("rules", rules[0]["name"])
    assert "'nothing'" in refusal("rules", "nothing")
