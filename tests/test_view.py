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
    return {(lines[0], lines[1]): lines[3] for lines in boxes(model, *flags) if len(lines) > 3}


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
    assert drawn[1] == ["Conv", "c", "f32[1, 1, 8, 8]"]
    assert view(small, ".html").read_bytes() == view(small, ".html").read_bytes()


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


def test_without_graphviz_only_dot_is_written(small, tmp_path):
    environment = {**os.environ, "REWEAVE_DOT": str(tmp_path / "missing")}
    done = attempt("view", small, "-o", tmp_path / "a.html", env=environment)
    assert done.returncode == 1 and "install Graphviz" in done.stderr
    assert not (tmp_path / "a.html").exists()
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
    layer = """q{0} = Neg(v{0})  k{0} = Exp(v{0})  p{0} = Mul(q{0}, k{0})  m{0} = Add(p{0}, mask)
               s{0} = Tanh(m{0})  v{1} = Add(s{0}, v{0})\n"""
    layers = "".join(layer.format(i, i + 1) for i in range(500))
    model = write(tmp_path / "deep.onnxtxt", f"g (float[4] v0, float[4] mask) => (float[4] v500) {{ {layers} }}")
    browser.open(view(model, ".html"))
    assert browser.evaluate("['.box', '.edge'].map(s => document.querySelectorAll(s).length)") == [3003, 4501]
    browser.press("/")
    browser.type("m49")
    assert browser.text("#count") == "1 of 11"
    x, y, width = browser.frame(".box.selected")
    assert 0 < x < 1200 and 0 < y < 700 and width > 50
    assert "p49" in browser.text("#panel")
    assert not browser.complaints
