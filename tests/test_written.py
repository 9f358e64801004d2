"""A written model is valid and loads whenever its input did, and says all that its input said."""

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, assert_equivalent, load, operators, oracle, random_feeds, report, reweave
from onnx import TensorProto, helper, numpy_helper
from test_files import parse, round_trip, saved


def rewritten(model, folder, command="optimize", *flags):
    reweave(command, saved(model, folder / "in.onnx"), "-o", folder / "out.onnx", *flags)
    return load(folder / "out.onnx")


def shapes(values):
    return {v.name: [d.dim_param or d.dim_value or None for d in v.type.tensor_type.shape.dim] for v in values}


def test_a_branch_reads_the_right_values_after_losing_one(tmp_path):
    model = parse("""g (float[2] a, float[2] b, float[2] c, float[2] d, bool k) => (float[2] y) { y = If (k) <
        then_branch = t () => (float[2] u) { dead = Neg (a) s = Sub (b, c) u = Mul (s, d) },
        else_branch = e () => (float[2] v) { q = Div (b, c) v = Sub (q, d) }> }""")
    assert_equivalent(model, rewritten(model, tmp_path), seeds=range(4))


def test_inferred_shapes_are_saved(tmp_path):
    model = parse(
        """g (float[n,4] x) => (float[m,4] y) <float[rest,4] cut, float[1,4] t, int64[1] one = {1}, int64[1] far = {99}>
        { t = Tanh (x) cut = Slice (t, one, far) e = Exp (cut) y = Neg (e) }"""
    )
    model.graph.value_info[0].doc_string = "remark"
    after = rewritten(model, tmp_path)
    assert shapes(after.graph.value_info) == {"t": ["n", 4], "cut": ["rest", 4], "e": ["rest", 4]}
    assert [v.name for v in after.graph.value_info if v.doc_string] == ["cut"]
    assert_equivalent(model, after)


def test_a_slice_of_opset_10_is_not_taken_for_its_input(tmp_path):
    """ONNX Runtime would put `a` in the buffer of `cut`."""
    text = """g (float[n,4] x) => (float[m,4] y) <int64[1] one = {1}, int64[1] far = {99}, int64[1] first = {0}> {
        cut = Slice (x, one, far, first) s = ReduceSum (cut) a = Add (x, s) y = Abs (a) }"""
    model = parse(text, 10)
    after = rewritten(model, tmp_path)
    assert shapes(after.graph.value_info)["cut"] == ["computed_size_0", 4]
    x = random_feeds(model)["x"]
    assert_close(oracle(after, {"x": x}), [abs(x + x[1:].sum())])


POOL = "MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>"


@pytest.mark.parametrize(
    "text",
    [
        f"(float[1,1,5] x) => (float[1,1,n] y) {{ y = {POOL} (x) }}",
        f"(float[1,1,5] x) => (float[1,1,n] y) {{ p = {POOL} (x) t = Tanh (p) y = Neg (t) }}",
        f"""(float[1,1,5] x) => (float[1,1,n] y) {{ p = local.Pool (x) y = Tanh (p) }}
            <domain: "local", opset_import: ["" : 18]> Pool (a) => (b) {{ b = {POOL} (a) }}""",
        "(float[1,32,1] x) => (float[1,a,b,2] y) <int64 s = {4}, int64 l = {8}> { t = STFT (x, s, , l) y = Abs (t) }",
        "(float[2,3] x) => (float[a] y) <int64[1] last = {1}> { y = ReduceMax <keepdims = 2> (x, last) }",
        """(float[2,4] x) => (float[m,4] y) <int64 k = {2}> { y = Loop (k, "", x) <body = b (int64 i, bool c,
            float[1,4] s) => (bool d, float[1,4] u) { d = Identity (c) e = Exp (s) u = Neg (e) }> }""",
        # ONNX cannot tell the shape of r. If it were told, it would reject the branch that never runs.
        """(float[2,3] x) => (float[a,b] y) <int64[1] last = {1}, bool no = {0}> { s = Shape (x) t = Abs (s)
            r = Reshape (x, t) y = If (no) <then_branch = a () => (float[a,b] u) { q = Squeeze (r, last)
            u = Unsqueeze (q, last) }, else_branch = b () => (float[a,b] v) { v = Neg (r) }> }""",
    ],
    ids=["pool", "below a pool", "pool in a function", "stft", "odd keepdims", "stale body", "dead branch"],
)
@pytest.mark.parametrize("command", ["optimize", "edit"])
def test_no_declaration_contradicts_onnx_inference(text, command, tmp_path):
    model = parse("g " + text, imports=', "local" : 1')
    onnx.checker.check_model(model, full_check=True)
    assert_equivalent(model, rewritten(model, tmp_path, command))


@pytest.mark.parametrize("batch", ["n", "3"])
def test_a_stale_shape_is_not_trusted(batch, tmp_path):
    text = f"""g (float[{batch},4] x) => (float[m,2,2] y, int64[1] width) <float[1,4] g, int64[2] tail = {{2, 2}}>
        {{ g = com.microsoft.Gelu (x) b = Shape <end = 1> (g) t = Concat <axis = 0> (b, tail) y = Reshape (g, t)
           width = Shape <start = 1> (g) }}"""
    model = parse(text, imports=', "com.microsoft" : 1')
    after = rewritten(model, tmp_path)
    assert_equivalent(model, after)
    assert "width" in [t.name for t in after.graph.initializer]


@pytest.mark.parametrize(
    "shorten", ["Slice (x, one, far)", "Slice (x, zero, rest)", "Pad (x, drop)", "Slice (x, one, far, zero, far)"]
)
def test_a_computed_zero_in_a_reshape_copies_a_dimension(shorten, tmp_path):
    model = parse(f"""g (float[s,2,3] x) => (int64[1] y) <int64[1] zero = {{0}}, int64[1] one = {{1}},
        int64[1] far = {{1000}}, int64[1] rest = {{-1}}, int64[6] drop = {{-1, 0, 0, 0, 0, 0}}> {{ cut = {shorten}
        n = Shape <end = 1> (cut) t = Concat <axis = 0> (rest, n) r = Reshape (cut, t) y = Shape <start = 1> (r) }}""")
    feeds = {"x": np.ones((1, 2, 3), "f4")}
    assert oracle(rewritten(model, tmp_path), feeds)[0].tolist() == [2]


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (
            13,
            """(float[4] x) => (float[n] y, float[m] z) <int64 trips = {2}> { none = SequenceEmpty ()
            a, b = Loop (trips, , none, none) <body = step (int64 i, bool go, seq(float[4]) p, seq(float[4]) q)
                => (bool on, seq(float[4]) r, seq(float[4]) s)
                { on = Identity (go) r = SequenceConstruct (x) s = SequenceConstruct (x) }>
            y = ConcatFromSequence <axis = 0> (a) z = ConcatFromSequence <axis = 0> (b) }""",
        ),
        (
            8,
            """(float[2] x, bool c) => (int64[1] y) { y = If (c) <then_branch = a () => (int64[1] u) { u = Shape (x) },
            else_branch = b () => (int64[1] v) { v = ArgMax (x) }> }""",
        ),
        (9, "(float[4] x) => (float[4] y) { r = Relu (x) y = Clip <max = -1.0> (r) }"),
        (9, "(float[4] x) => (float[4] y) { r = Clip <min = 3.0> (x) y = Clip <max = 1.0> (r) }"),
    ],
    ids=["copy of a sequence", "integer constant", "relu and clip", "two clips"],
)
def test_each_node_is_legal_in_its_opset(opset, text, tmp_path):
    model = parse("g " + text, opset)
    assert_equivalent(model, rewritten(model, tmp_path), seeds=range(3))


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (16, 'ScatterElements <reduction = "max"> (x, places, x)'),
        (17, 'ScatterND <reduction = "min"> (x, rows, x)'),
        (18, 'Pad <mode = "wrap"> (x, places)'),
        (18, 'Resize <coordinate_transformation_mode = "half_pixel_symmetric"> (x, , scale)'),
    ],
)
def test_a_choice_that_is_newer_than_its_opset_is_kept_as_runtimes_take_it(opset, node, tmp_path):
    constants = "<int64[2] places = {1, 1}, int64[2, 1] rows = {0, 0}, float[1] scale = {1.7}>"
    model = parse(f"g (float[2] x) => (float[n] y) {constants} {{ y = {node} }}", opset)
    assert_equivalent(model, rewritten(model, tmp_path))


def test_the_body_of_an_unknown_operator_keeps_its_names(tmp_path):
    def body(op):
        return f"b (float[2] ids) => (float[2] logits) {{ logits = {op} (ids) }}"

    text = f"g (float[2] ids) => (float[2] y) {{ y = my.Search (ids) <first = {body('Neg')}, next = {body('Abs')}> }}"
    for attribute in rewritten(parse(text, imports=', "my" : 1'), tmp_path).graph.node[0].attribute:
        assert [v.name for v in (*attribute.g.input, *attribute.g.output)] == ["ids", "logits"]


@pytest.mark.parametrize("flags", [("optimize",), ("optimize", "--opset", 21), ("convert", "--fp16")])
def test_rewritten_nodes_keep_names_and_metadata(flags, tmp_path):
    model = parse(
        """g (float[1,2,4,4] x) => (float[1,4,2,4] y) <float[2,2,1,1] w = {1, 2, 3, 4}, float[2] v = {1, 2}> {
        [conv] c = Conv (x, w) [norm] n = BatchNormalization (c, v, v, v, v) [act] r = Sigmoid (n)
        [first] t = Transpose <perm = [0, 1, 3, 2]> (r) [second] y = Transpose <perm = [0, 2, 1, 3]> (t) }""",
        ir_version=10,
    )
    for node in model.graph.node:
        node.metadata_props.add(key="origin", value=node.name)
    nodes = [n for n in rewritten(model, tmp_path, *flags).graph.node if n.op_type != "Cast"]
    assert [(n.name, n.metadata_props[0].value) for n in nodes] == [(name, name) for name in ("conv", "act", "second")]


def test_remarks_survive_in_functions_and_on_defaults(tmp_path):
    model = parse(
        """g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { a = local.F (x) y = Mul (a, w) }
        <domain: "local", opset_import: ["" : 18]> F <by: float = 0.5> (p) => (q)
        { [two] k = Constant <value = float {2}> () [leak] l = LeakyRelu <alpha: float = @by> (p) q = Mul (l, k) }""",
        ir_version=10,
        imports=', "local" : 1',
    )
    model.functions[0].value_info.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "plq")

    def parts(m):
        function = m.functions[0]
        nodes = {node.name: node for node in function.node}
        remarked = [m.graph.initializer[0], function, nodes["two"], nodes["leak"], *function.value_info]
        return [*remarked, function.attribute_proto[0], nodes["leak"].attribute[0]]

    for number, part in enumerate(parts(model)):
        part.doc_string = f"remark {number}"
    after = round_trip(model, tmp_path)
    assert [part.doc_string for part in parts(after)] == [part.doc_string for part in parts(model)]
    assert after.functions[0].value_info == model.functions[0].value_info
    assert_equivalent(model, after)


def test_an_annotation_keeps_its_constants_or_goes(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) <float s = {0.5}> { h = Tanh (x) i = Identity (h) y = Neg (i) }")
    for name in "hi":
        annotation = model.graph.quantization_annotation.add(tensor_name=name)
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="s")
    graph = rewritten(model, tmp_path).graph
    assert graph.quantization_annotation == model.graph.quantization_annotation[:1]
    assert [(t.name, numpy_helper.to_array(t)) for t in graph.initializer] == [("s", 0.5)]


def test_training_information_stays_only_with_its_graph(tmp_path):
    model = parse(
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, float rate = {3}> { n = Neg (w) y = Mul (x, n) }"
    )
    step = onnx.parser.parse_graph("step (float[2] g) => (float[2] next) { d = Mul (g, rate) next = Sub (w, d) }")
    model.training_info.append(helper.make_training_info(step, [("w", "next")], None, None))
    same = rewritten(model, tmp_path, "edit")
    assert same.training_info == model.training_info
    assert [t.name for t in same.graph.initializer] == ["w", "rate"]
    assert not rewritten(model, tmp_path).training_info


def test_sharding_names_only_its_nodes_tensors(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { i = Identity (x) y = Tanh (i) }", ir_version=11)
    model.configuration.add(name="pair", num_devices=2)
    placed = model.graph.node[1].device_configurations.add(configuration_id="pair")
    for name in "iy":
        placed.sharding_spec.add(tensor_name=name, device=[0, 1])
    (node,) = rewritten(model, tmp_path).graph.node
    assert [spec.tensor_name for spec in node.device_configurations[0].sharding_spec] == ["y"]


def test_sizes_stay_out_of_external_data(tmp_path):
    pieces = ", ".join(f"p{i}" for i in range(200))
    model = parse(f"g (float[200] x) => (float[1] y) {{ t = Mul (x, w) {pieces} = Split (t, s) y = Sum ({pieces}) }}")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(200, "i8"), "s"))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((1, 200, 2), "f4"), "w"))
    model.graph.node[1].attribute.append(helper.make_attribute("axis", 1))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [200, 1]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, 2]))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="in.data")
    reweave("edit", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    stored = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    assert {t.name: bool(t.external_data) for t in stored} == {"s": False, "w": True}
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_a_cast_out_of_range_is_left_to_the_runtime(tmp_path):
    model = parse("""g (uint8[2] x) => (uint8[2] y, uint8[2] z) <float[2] big = {300, -5}, float[2] fit = {255.9, -0.9}>
        { a = Cast <to = 2> (big) y = Add (x, a) b = Cast <to = 2> (fit) z = Add (x, b) }""")
    after = rewritten(model, tmp_path)
    assert operators(after) == ["Cast", "Add", "Add"]
    feeds = random_feeds(model)
    assert_close(oracle(after, feeds), oracle(model, feeds))


def test_a_model_without_the_standard_domain_gets_an_opset_that_runtimes_have(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["ai.onnx.ml" : 1]>
        g (float[1,2] x) => (float[1,2] y) { y = ai.onnx.ml.Binarizer (x) }""")
    head = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["ai.onnx.ml" : 1]>
        g (float[1,2] y) => (float[1,2] y) {}""")
    after = rewritten(model, tmp_path, "edit", "--add-output", "x", "--prepend", saved(head, tmp_path / "head.onnx"))
    assert report("info", tmp_path / "out.onnx")["opsets"]["ai.onnx"] == 14
    assert oracle(after, {after.graph.input[0].name: np.float32([[-1, 2]])})[0].tolist() == [[0, 1]]
