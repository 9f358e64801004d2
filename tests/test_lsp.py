"""`reweave lsp`, through pygls's client."""

import json
import random
import subprocess

import pytest
from editor import Editor, path_of
from harness import REWEAVE, ROOT, seeds
from pygls.exceptions import JsonRpcException

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[2] x) => (float[2] y) { a = Relu(x)  b = Relu(a)  c = Relu(b)  y = Erf(c) }"""
CASTS = "/// Under any number of casts.\npattern Casts(x) = x | Cast(Casts(x), ..);\n"


@pytest.fixture
def editor(tmp_path):
    (tmp_path / "é 😀").mkdir()
    editor = Editor(tmp_path / "é 😀")
    yield editor
    editor.close()


def test_faults_come_and_go_as_one_types(editor):
    editor.write("/* 😀 */ rule t: Transpose(x, prem = p) => x;\r\nrule c: Conv(x, w, dil")
    first, second = editor.faults()
    assert editor.text_in(first.range) == "prem" and "did you mean 'perm'?" in first.message
    assert second.range.start.line == 1
    (warning,) = editor.write('pattern P = Pad(x, p, mode = "wrp");').faults()
    assert warning.severity == 2
    assert editor.write("pattern P = Relu(x);").faults() == []


def test_imports_are_read_from_the_editor(editor):
    (fault,) = editor.write('import "lib.rules";').faults()
    assert "no such file" in fault.message
    editor.write("pattern P = Rleu(x);", "lib.rules")
    (fault,) = editor.faults()
    assert fault.range.start.character == 7 and "lib.rules:1" in fault.message
    assert editor.text_in(fault.related_information[0].location.range) == "Rleu"
    editor.write("pattern P = Relu(x);", "lib.rules")
    assert editor.faults() == []


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("rule r: Transpose(x, pr$em = p) => x;", "rule r: Transpose(x, perm = p) => x;"),
        ("pattern P = $Rleu(x);", "pattern P = Relu(x);"),
        ('pattern P = Pad(x, p, mode = "$reflct");', 'pattern P = Pad(x, p, mode = "reflect");'),
        ("rule r [roundng$]: Neg(x) => x;", "rule r [rounding]: Neg(x) => x;"),
        ("rule r: Neg(input) => inptu$;", "rule r: Neg(input) => input;"),
        ("rule r: Neg(x) where x.rnak$ == 1 => x;", "rule r: Neg(x) where x.rank == 1 => x;"),
        ("rule r: Neg(x) where knwon$(x.shape) => x;", "rule r: Neg(x) where known(x.shape) => x;"),
        ("rule r: Neg(x) where x.rank $= 1 => x;", "rule r: Neg(x) where x.rank == 1 => x;"),
        ("rule r: Neg(x) $-> x;", "rule r: Neg(x) => x;"),
        ("rule r: Neg(x) => x$", "rule r: Neg(x) => x;"),
        ("rule r: Neg(Neg(x)$ => x;", "rule r: Neg(Neg(x)) => x;"),
        ("import std.lwas$;", "import std.laws;"),
        ("rlue$ r: Neg(x) => x;", "rule r: Neg(x) => x;"),
    ],
)
def test_a_hint_is_a_quick_fix(editor, text, mended):
    (fix,) = [action for action in editor.write(text).actions() if hasattr(action, "edit")]
    assert editor.edited(fix.edit.changes[editor.uri]) == mended


@pytest.mark.parametrize(
    ("text", "offered", "left_out"),
    [
        ("ru$", "rule pattern phase test", "Relu"),
        ("rule c: Conv(x, w, group = 1, dil$", "dilations pads x Relu", "group perm"),
        ("rule c: Conv(x, w, $\nrule d: Neg(other) => other;", "strides", "other"),
        ("rule c: Conv(Transpose(x, $", "perm", "strides"),
        ("rule c: Conv(Transpose(x), $", "strides", "perm"),
        (CASTS + "rule r: $", "Casts Conv Elementwise dominates", "const rule"),
        ('rule r: Pad(x, p, mode = "$', '"reflect" "wrap"', "x Relu"),
        ('rule r: p @ Pad where p.mode == "e$" => p;', '"edge"', "p"),
        ("rule r: Cast(x, to = $", "f16 i8", "c64"),
        ("rule r: c @ Conv(x, ..) where c.$", "group shape rank", "perm Relu"),
        ("rule r: Relu(x: $", "const scalar f32", "Relu"),
        ("rule r [$", "rounding once", "largest_first"),
        ("phase p [$", "largest_first", "once"),
        ("param n: int = 2;\nextern fn f(v: int) -> int;\nrule r: Relu(input) where $", "input n f len", "v"),
        ("rule r: Relu(x) wh$", "where let", "Relu"),
        ("import std.$", "std.laws", "Relu"),
        ("rule twice: Neg(x) => x;\nexample $", "twice", "Relu"),
        ('op Silu in "d" (x, beta: float = 1.0) -> like x;\npattern P = Silu(x, $', "beta Silu", ""),
        ("extern fn f(x: $", "tensor int", "Relu"),
        ("fn f(v: int) -> int = v;\nfn g(body: graph) -> int = $", "f g body nodes users", "v"),
        ("fn f(v: $", "graph const", "Relu"),
        ("rule r: Relu(x) => $", "FusedConv SkipLayerNormalization", ""),
        ("rule r: Relu(x) => FusedConv(x, $", "activation", "perm"),
        ("phase p { rule r: Relu(x) => x; $", "rule", "Relu"),
        ("// Rel$", "", "Relu rule"),
    ],
)
def test_completion(editor, text, offered, left_out):
    labels = {item.label for item in editor.write(text).here("completion")}
    assert set(offered.split()) <= labels and not labels & set(left_out.split())


@pytest.mark.parametrize(
    ("text", "label", "result"),
    [
        ("rule c: Conv(x, w, dil$", "dilations", "rule c: Conv(x, w, dilations = "),
        ('rule r: Pad(x, p, mode = "re$") => x;', '"reflect"', 'rule r: Pad(x, p, mode = "reflect") => x;'),
        ("import std.la$;", "std.laws", "import std.laws;"),
    ],
)
def test_a_completion_replaces_what_is_typed(editor, text, label, result):
    (item,) = [item for item in editor.write(text).here("completion") if item.label == label]
    assert editor.edited([item.text_edit]) == result


@pytest.mark.parametrize(
    ("text", "start", "active"),
    [
        ("rule c: Conv(x, $", "Conv(X, W, B?, ", "W"),
        ("rule c: Conv(Relu(x), w, pads = [1, $", "Conv(", "pads: [int]"),
        ("rule c: Concat(a, b, c$", "Concat(", "inputs..."),
        ("rule c: r @ Softmax => r.op(r, axis = $", "Softmax(", "axis: int = -1"),
        (CASTS + "rule r: Relu(Casts($", "Casts(x)", "x"),
        ("rule r: Relu(x) where range(1, $", "range(int, int) -> [int]", "int"),
    ],
)
def test_signature_help(editor, text, start, active):
    found = editor.write(text).here("signatureHelp")
    signature = found.signatures[found.active_signature]
    assert signature.label.startswith(start)
    assert signature.label[slice(*signature.parameters[found.active_parameter].label)] == active


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("rule r: Trans$pose(", ["Transpose(data, perm: [int])", "tensor", "opset"]),
        ("rule r: Pad(x, p, mo$de = m) => x;", ['mode: string = "constant"', '`"reflect"`']),
        (CASTS + "rule r: Ca$sts(x) => x;", ["Under any number of casts.", "pattern Casts(x) ="]),
        ("rule r: Transpose(x, perm = p) where len($p) == 2 => x;", ["p: [int]"]),
        ("rule r: Relu(x: f16) => $x;", ["x: tensor of f16"]),
        ("rule r: Concat(each xs..., axis = 0) let $n = len(xs) => xs[n - 1];", ["n: int"]),
        ("rule r: Relu(x) where all([$d > 1 for d in x.shape]) => x;", ["d: int"]),
        ("rule r: c @ Conv where c.gro$up == 1 => c;", ["group: int = 1"]),
        ("rule r: Relu(x) where x.sha$pe == [] => x;", [".shape: [int]"]),
        ("rule r: Relu(x) where $near(x, 1) => x;", ["near(tensor, float) -> bool"]),
        ("rule r: $Layout(x) => x;", ["Reshape", "Transpose"]),
        ("rule r: Relu(x) => Fused$Conv(", ['extern op FusedConv in "com.microsoft"', "std.contrib"]),
        ("fn f(x: tensor) -> int let $n = x.rank = n;", ["n: int"]),
        ("rule r: If(c, then_branch = $a, ..) => c;", ["a: graph"]),
        ("rule r [$fast]: Neg(x) => x;", ["finite"]),
    ],
)
def test_hover(editor, text, parts):
    shown = editor.write(text).here("hover").contents.value
    assert [part for part in parts if part not in shown] == []


def test_definition_here_in_an_import_and_in_a_shipped_file(editor):
    def found(text):
        place = editor.write(text).here("definition")
        return path_of(place.uri).name, place.range.start.line, editor.text_in(place.range, place.uri)

    (editor.root / "lib.rules").write_text(CASTS)
    assert found("rule r:\n Neg(x)\n => $x;") == ("my.rules", 1, "x")
    assert found('op S in "d"\n(x, beta: float) -> like x;\npattern P = S(x, $beta = 1') == ("my.rules", 1, "beta")
    assert found('import "lib.rules"; rule r: $Casts(') == ("lib.rules", 1, "Casts")
    assert found('import "$lib.rules";') == ("lib.rules", 0, "")
    assert found("import std.standard.common; rule r: $Narrow")[::2] == ("common.rules", "Narrow")
    copy = path_of(editor.here("definition").uri)
    assert copy.read_text() == (ROOT / "rules/standard/common.rules").read_text()
    assert editor.write(copy.read_text(), copy).faults(copy) == []
    assert editor.write("pattern P = $Relu;").here("definition") is None


def test_references_and_rename_reach_files_that_are_not_open(editor):
    (editor.root / "sub").mkdir()
    (editor.root / "lib.rules").write_text(CASTS)
    (editor.root / "sub/user.rules").write_text('import "../lib.rules";\npattern P = Casts(_); // Casts')
    (editor.root / "unrelated.rules").write_text(CASTS)
    editor.write('import "lib.rules";\nrule r: Relu(Ca$sts(x)) => x;')
    places = editor.here("references", context={"includeDeclaration": False})
    assert sorted(path_of(place.uri).name for place in places) == ["lib.rules", "my.rules", "user.rules"]
    changes = editor.here("rename", newName="Recast").changes
    assert {path_of(uri).name: editor.edited(edits, uri) for uri, edits in changes.items()} == {
        "my.rules": 'import "lib.rules";\nrule r: Relu(Recast(x)) => x;',
        "lib.rules": CASTS.replace("Casts", "Recast"),
        "user.rules": 'import "../lib.rules";\npattern P = Recast(_); // Casts',
    }


@pytest.mark.parametrize(
    "text",
    [
        "rule a: Softmax(x, axis = $NEW) where x.rank > NEW => x; rule b: Neg(axis) => axis;",
        "rule r: Neg($NEW) where all([axis > 1 for axis in NEW.shape if axis > 0]) => NEW;",
        "rule r: Neg(axis) where all([NEW > 1 for $NEW in axis.shape if NEW > 0]) => axis;",
        "param $NEW: int = 1; rule a: Neg(x) where x.rank > NEW => x; rule b: Abs(axis) => axis;",
        "extern fn $NEW(axis: int) -> bool; pattern P = Softmax(_, axis = axis) where NEW(axis);",
        "fn $NEW(axis: int) -> int = if axis == 0 then 0 else NEW(axis - 1);",
        'extern op E in "d" ($NEW, y) -> like NEW, f32[NEW.shape[0]];',
        "rule r: ($NEW, i?) @ TopK(x, k, axis = 0) where NEW.rank == 1 => x, k;",
        "test t: Relu(Relu($NEW: f32[2])) => Relu(NEW);",
        "rule $NEW: Neg(Neg(axis)) => axis; example NEW: Neg(Neg(x: f32[2]));",
    ],
)
def test_rename_keeps_to_one_meaning_of_a_name(editor, text):
    changes = editor.write(text.replace("NEW", "axis")).here("rename", newName="new").changes
    assert editor.edited(changes[editor.uri]) == text.replace("$", "").replace("NEW", "new")


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("pattern P = $Relu;", "Other", "not declared"),
        ("import std.standard.common; pattern P = $Narrow;", "Other", "ships with"),
        ("pattern $P = Relu;", "lower", "Capitalised"),
        ("pattern $P = Relu;", "Relu", "already means"),
        ("import std.standard.common; pattern $P = Relu;", "Narrow", "already declared"),
        ("rule r: $a + b => a;", "b", "already means"),
        ("rule r: $a + b => a;", "where", "reserved"),
        ("rule r: $a + b => a;", "c d", "will not do"),
        ('op S in "d" (x, $beta: float) = x * beta;', "gamma", "attribute"),
    ],
)
def test_a_rename_that_would_change_the_meaning_is_refused(editor, text, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        editor.write(text).here("rename", newName=name)


def test_outline(editor):
    editor.write(CASTS + "law commutative Add;\nphase p { rule a: Neg(x) => x; }\nextern fn f() -> int;\nrule b: Ab")
    symbols = editor.about("documentSymbol")
    assert [(one.name, [inner.name for inner in one.children or []]) for one in symbols] == [
        ("Casts", []),
        ("p", ["a"]),
        ("f", []),
        ("b", []),
    ]
    assert editor.text_in(symbols[1].range) == "phase p { rule a: Neg(x) => x; }"


def test_semantic_colours(editor):
    text = (
        "/* 😀\n😀 */ param n: int;\npattern P = _;\nrule rule [once]: Pad(P, x: f32, mode = op) where len(x.shape) > n"
    )
    data = editor.write(text).about("semanticTokens/full").data
    names, lines = editor.capabilities.semantic_tokens_provider.legend.token_types, text.split("\n")
    seen, line, column = [], 0, 0
    for down, across, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + down, across + (0 if down else column)
        word = lines[line].encode("utf-16-le")[2 * column : 2 * (column + length)].decode("utf-16-le")
        seen.append(f"{word}={names[kind]}")
    assert " ".join(seen) == (
        "/* 😀=comment 😀 */=comment param=keyword n=parameter int=type pattern=keyword P=interface rule=keyword "
        "rule=method once=modifier Pad=class P=interface x=variable f32=type mode=property op=variable "
        "where=keyword len=function x=variable shape=property n=parameter"
    )


def test_formatting(editor):
    options = {"tabSize": 8, "insertSpaces": False}
    edits = editor.write("rule   r :Neg( x )=>x ;\r\n\r\n\r\n// 😀").about("formatting", options=options)
    assert editor.edited(edits) == "rule r: Neg(x) => x;\r\n\r\n// 😀\r\n"
    assert not editor.write("rule   r :Neg(").about("formatting", options=options)


def test_each_rule_shows_its_matches_in_the_model(editor):
    def lenses():
        return {editor.text_in(lens.range): lens.command.title for lens in editor.about("codeLens")}

    rules = """import std.standard.common;
        pattern Under(x) = x | Relu(Under(x));
        rule broken: Relu( /* é */ ;
        rule twice: Relu(r @ Relu(_)) => r;
        pattern Near = Erf(Neg(_));
        rule wrong: Nope(x) => x;"""
    assert editor.write(rules).about("codeLens") in ([], ())
    editor.write("// model: m.onnxtxt\n" + rules)
    assert "cannot read" in lenses()["// model: m.onnxtxt"]
    (editor.root / "m.onnxtxt").write_text(MODEL)
    shown = lenses()
    assert shown.pop("Near").startswith("no match: nearest at 'y'")
    assert shown == {"// model: m.onnxtxt": "4 nodes", "twice": "2 matches, at 'b', 'c'"}
    (editor.root / "m.onnxtxt").write_text(MODEL.replace("Relu(b)", "Neg(b)"))
    assert [lenses()[name] for name in ("twice", "Near")] == ["1 match, at 'b'", "1 match, at 'y'"]


def test_rules_in_phases_and_regions_show_their_matches(editor):
    (editor.root / "m.onnxtxt").write_text(MODEL)
    rules = 'phase p { rule a: region(Relu) => outline("npu", "Part"); rule b: Erf(x) => QuickGelu(x); }'
    lenses = editor.write("// model: m.onnxtxt\n" + rules).about("codeLens")[1:]
    assert [(editor.text_in(lens.range), lens.command.title[:7]) for lens in lenses] == [
        ("a", "1 match"),
        ("b", "1 match"),
    ]


def test_a_rule_that_cannot_be_tried_spoils_no_other(editor):
    (editor.root / "m.onnxtxt").write_text(MODEL)
    rules = "extern fn f(x: tensor) -> bool; rule a: Erf(x) where f(x) => x; rule b: Erf(x) => x;"
    titles = [lens.command.title for lens in editor.write("// model: m.onnxtxt\n" + rules).about("codeLens")]
    assert "'f'" in titles[1] and titles[2] == "1 match, at 'y'"


@pytest.mark.parametrize(("result", "verdict", "level"), [("x", "proved", 3), ("Abs(x)", "refuted", 2)])
def test_verify_the_rule_under_the_cursor(editor, result, verdict, level):
    (action,) = editor.write(f"rule unfinished: Rel\nrule r: Neg(N$eg(x)) => {result};").actions()
    answer = editor.ask("workspace/executeCommand", command=action.command, arguments=action.arguments)
    assert action.title == "Verify r" and answer["verdict"] == verdict
    (message,) = editor.messages
    assert message.type == level and message.message.startswith(f"r: {verdict}")


@pytest.mark.parametrize("seed", seeds(4))
def test_any_text_gets_an_answer_at_any_place(editor, seed):
    generator = random.Random(seed)
    files = sorted([*ROOT.glob("tests/language/*.rules"), *ROOT.glob("tests/errors/*.rules")])
    for _ in range(12):
        text = generator.choice(files).read_text().replace("$", "")
        start, cursor, end = sorted(generator.randrange(len(text) + 1) for _ in range(3))
        editor.write(f"{text[start:cursor]}${generator.choice(['', *'().,[]:=;{'])}{text[end:]}").faults()
        for method in ("hover", "completion", "signatureHelp", "definition", "documentHighlight"):
            editor.here(method)
        editor.actions()
        editor.about("documentSymbol")
        assert len(editor.about("semanticTokens/full").data) % 5 == 0


def test_faulty_messages_are_answered_and_the_server_goes_on():
    hover = {"method": "textDocument/hover", "params": {"textDocument": {"uri": "file:///none.rules"}}}
    messages = [{"id": 1, **hover}, {"id": 2, "method": "initialize", "params": {}}, "{", "[" * 100000 + "]" * 100000]
    messages += [{"id": 3, "method": "nope"}, {"id": 4, **hover}, {"id": 5, "method": "textDocument/hover"}]
    bodies = [message if isinstance(message, str) else json.dumps(message) for message in messages]
    stream = "".join(f"content-length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run([REWEAVE, "lsp"], input=stream.encode(), capture_output=True, timeout=60, check=False)
    replies = [json.loads(part.partition(b"\r\n\r\n")[2]) for part in done.stdout.split(b"Content-Length")[1:]]
    codes = [reply.get("error", {}).get("code") for reply in replies]
    assert codes == [-32002, None, -32700, -32600, -32601, -32803, -32602]
    assert done.returncode == 1  # as the protocol asks, without a shutdown
