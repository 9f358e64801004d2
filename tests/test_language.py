"""Each NAME.rules in tests/language and examples/rules does to NAME.onnxtxt what its comments state.

    // match: Pattern root variable=value    exactly these matches, with at least these bindings
    // becomes: y = Relu(Conv(x))            after `optimize --no-std`, constants left out; the results are the same
    // nodes: 3                              and so many nodes remain
    // fired: 2                              after so many rewrites
    // fails: name                           `optimize` refuses, writes nothing, and names it
    // flags: --numerics exact               further flags for `optimize`

Each case is also run from the text that `compile --emit core` makes of it.
"""

import re

import pytest
from harness import ROOT, assert_equivalent, load, operators, refusal, report, reweave

CASES = sorted([*ROOT.glob("tests/language/*.rules"), *ROOT.glob("examples/rules/*.rules")])


def directives(case, key):
    return re.findall(rf"^// {key}: (.*)$", case.read_text(), re.MULTILINE)


def expression(model, value):
    """The expression that computes `value`, with the constants left out."""
    producers = {output: node for node in model.graph.node for output in node.output}
    constants = {"", *(tensor.name for tensor in model.graph.initializer)}
    constants |= {name for name, node in producers.items() if node.op_type == "Constant"}

    def spell(name):
        if name not in producers:
            return name
        inputs = [spell(operand) for operand in producers[name].input if operand not in constants]
        return f"{producers[name].op_type}({', '.join(inputs)})"

    return spell(value)


def check_matches(case, rules):
    matches = report("match", case.with_suffix(".onnxtxt"), "-r", rules)["matches"]
    wanted = {(name, root): pairs for name, root, *pairs in map(str.split, directives(case, "match"))}
    assert sorted((match["name"], match["root"]) for match in matches) == sorted(wanted)
    for match in matches:
        for variable, value in (pair.split("=") for pair in wanted[match["name"], match["root"]]):
            assert str(match["bindings"].get(variable, "absent")) == value, match


def optimize_arguments(case, rules, output):
    flags = [word for line in directives(case, "flags") for word in line.split()]
    return "optimize", case.with_suffix(".onnxtxt"), "-o", output, "-r", rules, "--no-std", *flags


def check_failure(case, rules, output):
    message = refusal(*optimize_arguments(case, rules, output))
    assert all(name in message for name in directives(case, "fails"))
    assert not output.exists()


def check_rewrite(case, rules, output):
    fired = report(*optimize_arguments(case, rules, output))["fired"]
    for count in directives(case, "fired"):
        assert sum(fired.values()) == int(count)
    after = load(output)
    expected = dict(line.split(" = ") for line in directives(case, "becomes"))
    assert expected, "the case expects nothing"
    assert {value: expression(after, value) for value in expected} == expected
    for count in directives(case, "nodes"):
        assert len(operators(after)) == int(count)
    assert_equivalent(load(case.with_suffix(".onnxtxt")), after)


@pytest.mark.parametrize("form", ["source", "core"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_case(tmp_path, case, form):
    rules = case
    if form == "core":
        rules = tmp_path / "core.rules"
        reweave("compile", case, "--emit", "core", "-o", rules)
    if directives(case, "match"):
        check_matches(case, rules)
    elif directives(case, "fails"):
        check_failure(case, rules, tmp_path / "out.onnx")
    else:
        check_rewrite(case, rules, tmp_path / "out.onnx")
