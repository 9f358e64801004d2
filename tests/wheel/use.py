"""Uses the installed package, and holds its results to ONNX Runtime's.

use.py MODULE...                      imports these in order, then tries a small model
use.py --published MODEL OPTIMISED    tries the sentence encoder MiniLM
"""

import importlib
import sys

MODEL = """<ir_version: 9, opset_import: ["" : 17]>
small (float[N, 8] x, float[8, 8] w) => (float[N, 8] y) {
    product = MatMul(x, w)
    once = Relu(product)
    y = Relu(once)
}"""


def assert_runs_like(original, optimised, feeds):
    import numpy as np
    import onnxruntime
    import reweave

    options = onnxruntime.SessionOptions()
    reweave.add_provider(options)
    provided = onnxruntime.InferenceSession(original, options)
    assert provided.get_providers()[0] == "ReweaveExecutionProvider"
    expected = onnxruntime.InferenceSession(original).run(None, feeds)
    for session in (reweave.Session(optimised), provided):
        np.testing.assert_allclose(session.run(None, feeds), expected, rtol=1e-4, atol=1e-4)


def published(original, optimised):
    import numpy as np

    ids = np.random.default_rng(1).integers(1000, 20000, (2, 11))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    assert_runs_like(original, optimised, feeds)


def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind:
        return True
    return False


def small():
    import numpy as np
    import onnx
    import reweave

    model = onnx.parser.parse_model(MODEL)
    smaller = reweave.optimize(model)
    assert [node.op_type for node in smaller.graph.node] == ["MatMul", "Relu"]
    onnx.checker.check_model(smaller, full_check=True)
    draw = np.random.default_rng(1).random
    assert_runs_like(model.SerializeToString(), smaller, {"x": draw((3, 8), "f") - 0.5, "w": draw((8, 8), "f")})
    verified = reweave.verify("rule twice: Neg(Neg(x)) => x; rule dropped: Relu(x) => x;", instances=20)
    assert [rule.verdict for rule in verified.rules] == ["proved", "refuted"]
    # Each side's exceptions go through its own C++ runtime.
    assert raises(reweave.Error, reweave.optimize, b"no model")
    assert raises(onnx.checker.ValidationError, onnx.checker.check_model, onnx.ModelProto())


if sys.argv[1] == "--published":
    published(*sys.argv[2:])
else:
    for name in sys.argv[1:]:
        importlib.import_module(name)
    small()
