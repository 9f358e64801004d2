"""The benchmark's networks, compiled, give what ONNX Runtime gives."""

import numpy as np
import onnx
import pytest
from harness import assert_close, oracle, report
from networks import network


@pytest.mark.parametrize("name", ["squeezenet1_1", "mobilenet_v2", "resnet18", "vit_tiny", "bert_minilm"])
def test_a_network_is_compiled_whole_and_agrees(name, tmp_path):
    chosen = network(name)
    result = report("run", chosen.model, "--inputs", chosen.inputs, "--outputs", tmp_path, "--threads", 2)
    assert result["interpreted"] == []
    assert result["kernels"] < result["after"]["nodes"]
    expected = oracle(onnx.load(chosen.model), chosen.feeds())
    assert_close([np.load(tmp_path / f"output_{index}.npy") for index in range(len(expected))], expected)
