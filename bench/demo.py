"""Optimises ResNet-18, runs it, and checks it against ONNX Runtime."""

import os
import sys

import onnx
import onnxruntime as ort
import peers
from measure import REWEAVE, WORK, command, median_ms, relative_error, report
from networks import Network, network

TOLERANCE = 1e-3
ROUNDS, REPEAT = 3, 15


def peer_kernels(resnet: Network, model: str) -> int:
    """The nodes that ONNX Runtime runs, after all of its own optimisations."""
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(resnet.model.with_name("onnxruntime.onnx"))
    ort.InferenceSession(resnet.model.with_name(model), options)
    return len(onnx.load(options.optimized_model_filepath).graph.node)


def main() -> None:
    threads = min(len(os.sched_getaffinity(0)), 2)
    resnet = network("resnet18")
    clean, outputs = resnet.model.with_name("optimized.onnx"), WORK / "demo-outputs"
    print("ResNet-18 as PyTorch exports it, with seeded random weights: its outputs mean nothing.\n", flush=True)
    print("$ reweave optimize model.onnx -o optimized.onnx --dim batch=1", flush=True)
    print(command(REWEAVE, "optimize", resnet.model, "-o", clean, "--dim", "batch=1").output, flush=True)

    models = (resnet.model, clean)
    sessions = [peers.onnx_runtime(model, resnet.feeds(), threads) for model in models]
    run = (
        "run",
        resnet.model,
        "--inputs",
        resnet.inputs,
        "--outputs",
        outputs,
        "--threads",
        threads,
        "--repeat",
        REPEAT,
    )
    rounds = [([median_ms(session, REPEAT) for session in sessions], report(*run)) for _ in range(ROUNDS)]
    theirs = [min(times[i] for times, _ in rounds) for i in range(len(models))]
    ours = min(result["latency_ms"]["median"] for _, result in rounds)
    nodes = [report("info", model)["nodes"] for model in models]

    print(f"{f'batch 1, {threads} threads':<36}{'nodes':>6}{'kernels':>9}{'latency':>12}")
    rows = [
        ("ONNX Runtime, as exported", nodes[0], peer_kernels(resnet, models[0].name), theirs[0]),
        ("ONNX Runtime, on optimized.onnx", nodes[1], peer_kernels(resnet, models[1].name), theirs[1]),
        ("Reweave", nodes[1], rounds[0][1]["kernels"], ours),
    ]
    for name, count, kernels, latency in rows:
        print(f"{name:<36}{count:>6}{kernels:>9}{latency:>9.1f} ms")
    error = relative_error(outputs, sessions[0]())
    print(f"\nReweave runs at {min(theirs) / ours:.2f}x the speed of ONNX Runtime at its best.")
    if not error <= TOLERANCE:
        sys.exit(f"error: the results differ from ONNX Runtime's by {error:.1e} of the largest output")
    print(f"The results agree, to {error:.1e} of the largest output.")


if __name__ == "__main__":
    main()
