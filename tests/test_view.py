"""`reweave view`: what the pictures show, and the page in a headless browser."""

import itertools
import os
import re
import subprocess
from xml.etree import ElementTree

import onnx
import pytest
from browser import PROGRAM, Browser
from harness import attempt, refusal, report, reweave
from networks import network

SVG = "{http://www.w3.org/2000/svg}"
HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
SMALL = """g (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y) <float[1, 1, 1, 1] w = {2.5}> {
    [stem] c = Conv<strides = [1, 1]>(x, w)
    r = Relu(c)
    n = Neg(r)
    s = Softmax<axis = 2>(n)
    y = Relu(s)
}"""
NAMES = ["</script><img src=x onerror=a()>", 'a"b\\', "&amp; \\N {{data}}", "<!--]]>", "two\nlines\uffff", "张量"]
SHOWN = [name.replace("\n", "\\x0a").replace("\uffff", "\ufffd") for name in NAMES]


def write(path, text):
    path.write_text(HEADER + text if path.suffix == ".onnxtxt" else text)
    return path


def view(model, suffix, *flags):
    reweave("view", model, "-o", model.with_suffix(suffix), *flags)
    return model.with_suffix(suffix)


def boxes(model, *flags):
    """For each box of the SVG: its lines of text."""
    groups = ElementTree.parse(view(model, ".svg", *flags)).iterfind(f"{SVG}g/{SVG}g")
    return [[line.text for line in group.iter(SVG + "text")] for group in groups]


def tags(model, *flags):
    groups = ElementTree.parse(view(model, ".svg", *flags)).iterfind(f"{SVG}g/{SVG}g")
    marked = [list(group.iter(SVG + "text")) for group in groups]
    return {(lines[0].text, lines[1].text): lines[-1].text for lines in marked if lines[-1].get("class") == "tags"}


def shown(browser, selector):
    """The first line of each such box or fold that is not folded away."""
    shapes = f"[...document.querySelectorAll('{selector}[display=inline]')]"
    return browser.evaluate(f"{shapes}.map(shape => shape.querySelector('text').textContent)")


def layers(path, count, scoped):
    """`count` equal layers, which all read one mask."""
    layer = ["q{0} = Neg(v{0})", "k{0} = Exp(v{0})", "p{0} = Mul(q{0}, k{0})", "m{0} = Add(p{0}, mask)"]
    layer += ["s{0} = Tanh(m{0})", "v{1} = Add(s{0}, v{0})"]
    named = [f'["/layer.{{0}}/n{place}"] {node}' if scoped else node for place, node in enumerate(layer)]
    nodes = "\n".join(node.format(i, i + 1) for i in range(count) for node in named)
    return write(path, f"g (float[4] v0, float[4] mask) => (float[4] v{count}) {{ {nodes} }}")


@pytest.fixture
def small(tmp_path):
    return write(tmp_path / "small.onnxtxt", SMALL)


@pytest.fixture
def odd_names(tmp_path):
    nodes = [onnx.helper.make_node(a, [a], [b], b, domain="d", **{a: b}) for a, b in itertools.pairwise(NAMES)]
    ends = [[onnx.helper.make_tensor_value_info(name, 1, [NAMES[0]])] for name in (NAMES[0], NAMES[-1])]
    imports = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("d", 1)]
    path = tmp_path / "<b>.onnx"
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", *ends), opset_imports=imports), path)
    return path


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if PROGRAM is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def test_a_box_for_each_node_and_none_for_constants(small):
    drawn = boxes(small)
    assert [lines[0] for lines in drawn] == ["input", "Conv", "Relu", "Neg", "Softmax", "Relu", "output"]
    assert drawn[1] == ["Conv", "c", "f32[1, 1, 8, 8]", "W: f32[1, 1, 1, 1] = [2.5]"]
    assert view(small, ".html").read_bytes() == view(small, ".html").read_bytes()


def test_sizes_are_whole_and_scalars_show(tmp_path):
    graph = """g (float[batch_size, num_attention_heads, total_sequence_length, ?, 1536] x) => (float y)
        <float k = {0.125}> { y = Mul(x, k) }"""
    lines = boxes(write(tmp_path / "m.onnxtxt", graph.replace("float y", "float[?, ?, ?, ?, ?] y")))[1]
    assert " ".join(lines[2:-1]) == "f32[batch_size, num_attention_heads, total_sequence_length, ?a, 1536]"
    assert lines[-1] == "B = 0.125"


def test_around_a_node_a_value_or_a_constant(small):
    def near(*flags):
        return [lines[1] for lines in boxes(small, "--depth", "1", *flags)]

    assert near("--around", "n") == ["c", "r", "n", "s"]  # `c` only as what `r` reads
    assert near("--around", "stem") == near("--around", "w") == ["x", "c", "r"]
    assert tags(small, "--around", "stem", "--depth", "1") == {("Relu", "r"): "1 reader not drawn"}
    assert "did you mean 'stem'?" in refusal("view", small, "-o", small.with_suffix(".svg"), "--around", "stme")


def test_extensions_in_either_case(small):
    assert view(small, ".SVG").read_bytes() == view(small, ".svg").read_bytes()


def test_exactly_the_matched_nodes_are_marked(small, tmp_path):
    rules = write(tmp_path / "r.rules", "pattern Pair = Relu(Conv(_, _));")
    assert tags(small, "-r", rules) == {("Conv", "c"): "Pair", ("Relu", "r"): "Pair"}


def test_bodies_are_drawn_and_marked(tmp_path):
    graph = """g (float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] a) { a = Exp(x) }, else_branch = e () => (float[3] b) { b = Abs(x) }>
    }"""
    model = write(tmp_path / "m.onnxtxt", graph)
    assert tags(model, "-r", write(tmp_path / "r.rules", "pattern E = Exp(_);")) == {("Exp", "a"): "E"}
    assert view(model, ".dot").read_text().count("->") == 6


def test_differences(small, tmp_path):
    assert tags(small, "--against", small) == {}
    renamed = write(tmp_path / "renamed.onnxtxt", re.sub(r"\b([crns])\b", r"\1\1", SMALL))
    assert tags(renamed, "--against", small) == {}
    edited = SMALL.replace("2.5", "3").replace("n = Neg(r)", "e = Exp(r)").replace("2>(n)", "3>(e)")
    assert tags(write(tmp_path / "new.onnxtxt", edited), "--against", small) == {
        ("Conv", "c"): "changed",
        ("Exp", "e"): "added",
        ("Softmax", "s"): "changed",
        ("Neg", "n"): "removed",
    }


def test_kernels_are_those_of_the_plan(small):
    marked = tags(small, "--plan")
    for number, kernel in enumerate(report("plan", small)["kernels"], 1):
        drawn = [op for (op, _), tag in marked.items() if f"kernel {number}" in tag.split(", ")]
        assert sorted(drawn) == sorted(kernel["nodes"])
    assert {"Conv", "Softmax"} <= {op for op, _ in marked}


def test_names_stay_text_in_svg_and_dot(odd_names):
    assert [lines[1] for lines in boxes(odd_names)] == [*SHOWN, SHOWN[-1]]
    drawn = subprocess.run(["dot", "-Tsvg", view(odd_names, ".dot")], capture_output=True, check=True).stdout
    assert set(SHOWN) <= {line.text for line in ElementTree.fromstring(drawn).iter(SVG + "text")}


def test_without_graphviz_only_svg_is_refused(small, tmp_path):
    environment = {**os.environ, "REWEAVE_DOT": str(tmp_path / "missing")}
    done = attempt("view", small, "-o", tmp_path / "a.svg", env=environment)
    assert done.returncode == 1 and "install Graphviz" in done.stderr
    assert not (tmp_path / "a.svg").exists()
    reweave("view", small, "-o", tmp_path / "a.html", env=environment)
    reweave("view", small, "-o", tmp_path / "a.dot", env=environment)


def test_refusals(small, tmp_path):
    assert attempt("view", small, "-o", tmp_path / "a.png").returncode == 2
    chain = "".join(f"v{i + 1} = Neg(v{i})\n" for i in range(20001))
    huge = write(tmp_path / "huge.onnxtxt", f"g (float[1] v0) => (float[1] v20001) {{ {chain} }}")
    assert "reweave edit" in refusal("view", huge, "-o", tmp_path / "a.svg")


def test_click_pan_and_zoom(browser, small):
    browser.open(view(small, ".html"))
    browser.click("#b1")
    for expected in ("Conv", "stem", "strides", "[1, 1]", "f32[1, 1, 1, 1] = [2.5]", "f32[1, 1, 8, 8]"):
        assert expected in browser.text("#panel")
    x, y, width = browser.frame("#b2")
    browser.drag(x, y, -60, 40)
    assert browser.frame("#b2") == pytest.approx((x - 60, y + 40, width), abs=1)
    assert browser.text("#panel h2") == "Conv"  # a drag is no click
    browser.wheel(x - 60, y + 40, -200)
    browser.frame("#b2")
    *centre, wider = browser.frame("#b2")
    assert wider > 1.3 * width and centre == pytest.approx([x - 60, y + 40], abs=2)
    browser.click("#panel button")
    assert browser.text("#panel h2") == "input"
    browser.press("Escape")
    browser.click("#fit")
    assert browser.frame("#b2") == pytest.approx((x, y, width), abs=1)
    assert not browser.complaints


def test_search_and_legend(browser, small, tmp_path):
    browser.open(view(small, ".html", "-r", write(tmp_path / "r.rules", "pattern Pair = Neg(Relu(_));")))
    browser.press("/")
    browser.type("relu")
    assert browser.text("#count") == "1 of 2"
    browser.press("Enter")
    assert browser.evaluate("document.querySelector('.box.selected').id") == "b5"
    browser.type("?")
    assert browser.text("#count") == "none"
    browser.click("#legend button")
    assert browser.evaluate("[...document.querySelectorAll('.hit')].map(box => box.id)") == ["b2", "b3"]
    assert not browser.complaints


@pytest.mark.parametrize(("scheme", "sign"), [("light", -1), ("dark", 1)])
def test_text_stands_out_in_both_schemes(browser, small, scheme, sign):
    browser.open(view(small, ".html"), scheme)
    fills = [browser.evaluate(f"getComputedStyle(document.querySelector('#b1 {s}')).fill") for s in (".op", "rect")]
    ink, fill = (sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in fills)
    assert sign * (ink - fill) > 150


def test_names_stay_text_in_the_page(browser, odd_names):
    browser.open(view(odd_names, ".html"))
    assert browser.text("h1") == "<b>.onnx"
    for number, name in enumerate(SHOWN):
        browser.click("#fit")
        browser.click(f"#b{number}")
        assert name in browser.text("#panel")
    assert browser.evaluate("document.querySelectorAll('img, b, script').length") == 2
    assert not browser.complaints


def test_three_thousand_nodes_with_a_mask_that_feeds_every_layer(browser, tmp_path):
    browser.open(view(layers(tmp_path / "deep.onnxtxt", 500, scoped=False), ".html"))
    browser.click("#unfold")
    assert browser.evaluate("['.box', '.edge'].map(s => document.querySelectorAll(s).length)") == [3003, 4501]
    browser.press("/")
    browser.type("m49")
    assert browser.text("#count") == "1 of 11"
    x, y, width = browser.frame(".box.selected")
    assert 0 < x < 1200 and 0 < y < 700 and width > 50
    assert "p49" in browser.text("#panel")
    assert not browser.complaints


@pytest.mark.parametrize(("scoped", "titles"), [(True, "+ layer.{}"), (False, "+ block {}")])
def test_repeats_open_folded_and_unfold(browser, tmp_path, scoped, titles):
    browser.open(view(layers(tmp_path / "m.onnxtxt", 12, scoped), ".html"), height=2400)
    assert shown(browser, ".fold") == [titles.format(i + (not scoped)) for i in range(1, 12)]
    assert len(shown(browser, ".box")) == 3 + 6
    browser.click(".fold[display=inline]")
    assert len(shown(browser, ".box")) == 3 + 12
    browser.click(".frame-title")
    assert len(shown(browser, ".box")) == 3 + 6
    browser.press("/")
    browser.type("s11")
    assert shown(browser, ".selected") == ["Tanh"]
    assert not browser.complaints


def test_the_sizes_for_one_node_fold_to_their_value(browser, tmp_path):
    graph = """g (float[n, 6] x) => (float[n, 2, 3] y) <int64 i = {0}, int64[1] a = {0}, int64[2] rest = {2, 3}> {
        s = Shape(x)  g = Gather(s, i)  u = Unsqueeze(g, a)  c = Concat<axis = 0>(u, rest)  y = Reshape(x, c)
    }"""
    browser.open(view(write(tmp_path / "m.onnxtxt", graph), ".html"))
    browser.click("#fold")
    assert shown(browser, ".box") == ["input", "Reshape", "output"]
    assert shown(browser, ".fold") == ["+ sizes for Reshape"]
    assert "= [n, 2, 3]" in browser.evaluate("document.querySelector('.fold').textContent")


def test_a_scope_that_a_path_leaves_and_enters_folds_in_pieces(browser, tmp_path):
    scopes = ["a"] * 4 + ["b"] * 4 + ["a"] * 4
    nodes = "\n".join(f'["/{scope}/n{i}"] v{i + 1} = Neg(v{i})' for i, scope in enumerate(scopes))
    browser.open(view(write(tmp_path / "m.onnxtxt", f"g (float[4] v0) => (float[4] v12) {{ {nodes} }}"), ".html"))
    browser.click("#fold")
    assert shown(browser, ".fold") == ["+ a", "+ b", "+ a (part 2)"]


def test_no_two_boxes_overlap_and_text_fits_on_a_transformer(browser, tmp_path):
    reweave("view", network("vit_tiny").model, "-o", tmp_path / "vit.html")
    browser.open(tmp_path / "vit.html")
    script = """[...document.querySelectorAll('.box[display=inline], .fold[display=inline]')].map(shape => {
        const { e, f } = shape.transform.baseVal[0].matrix, { width, height } = shape.querySelector('rect').getBBox();
        return [e, f, width, height, shape.getBBox().width];
    })"""
    frames = browser.evaluate(script)
    assert len(frames) > 50 and all(with_text <= width + 0.1 for _, _, width, _, with_text in frames)
    for (x, y, width, height, _), (u, v, wide, high, _) in itertools.combinations(frames, 2):
        assert x + width <= u or u + wide <= x or y + height <= v or v + high <= y


def test_trace_shows_each_rewrite_before_and_after(browser, small, tmp_path):
    rules = "rule flip [lossy]: Neg(Relu(x)) => Min(-x, 0);\nrule bare: Relu(s @ Softmax) => s;"
    flags = ["-r", write(tmp_path / "r.rules", rules), "--no-std", "--numerics", "lossy", "-o", tmp_path / "out.onnx"]
    assert "2 rewrites" in reweave("optimize", "--trace", tmp_path / "steps.html", small, *flags)
    browser.open(tmp_path / "steps.html")
    steps = []
    for _ in range(2):
        steps.append([shown(browser, selector) for selector in ("#before .removed", "#after .added")])
        browser.press("ArrowRight")
    assert sorted(steps) == [[["Relu"], []], [["Relu", "Neg"], ["Neg", "Min"]]]
    assert browser.text("#count") == "2 of 2" and not browser.complaints
    assert "flip: " in attempt("optimize", "--trace", small, *flags).stderr  # a model's path is not the page's
