"""SmolLM2's speed at each precision, beside llama.cpp on the same checkpoint and beside the memory's bandwidth."""

import json
import logging
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import published
from measure import REWEAVE, WORK, command, print_table, report
from networks import network

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, TOKENS = 512, 32
# Each model, and llama.cpp's like format.
PRECISIONS = {"smollm2_plain": "BF16", "smollm2_f16": "F16", "smollm2_int8": "Q8_0", "smollm2_int4": "Q4_0"}
PEER = WORK / "llama.cpp"
_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def _install() -> None:
    if not PEER.exists():
        tool = shutil.which("micromamba") or shutil.which("mamba") or "conda"
        create = [tool, "create", "--yes", "--quiet", "--prefix", str(PEER), "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "llama.cpp=*=cpu*"], check=True, stdout=sys.stderr)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(PEER / "python")]
        subprocess.run([*pip, "gguf"], check=True, stdout=sys.stderr)
    sys.path.append(str(PEER / "python"))


def _their_file(precision: str) -> Path:
    """For timing only: it has no tokenizer, and its rotary halves are not interleaved as llama.cpp expects."""
    import gguf
    from huggingface_hub import hf_hub_download

    path = PEER / f"{precision}.gguf"
    if path.exists():
        return path
    logging.disable(logging.INFO)
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[precision]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("no_vocab")
    for theirs, tensor in published.checkpoint(REPOSITORY).items():
        name = theirs
        for old, new in _NAMES.items():
            name = name.replace(old, new)
        own = kind if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(tensor, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _ours(name: str, threads: int) -> tuple[float, float, float]:
    """Tokens a second for a prompt and one at a time, and the gigabytes that one token reads."""
    sys.path.insert(0, str(REWEAVE.parent / "python"))
    import reweave

    session = reweave.Session(published.model(name), threads=threads)
    ports = {port.name: port for port in session.get_inputs()}

    def feeds(fresh: int, old: int) -> dict[str, Any]:
        given = {"input_ids": np.full((1, fresh), 300), "attention_mask": np.ones((1, fresh + old), np.int64)}
        given["position_ids"] = np.arange(old, old + fresh)[None]
        return {key: given.get(key, np.zeros((1, 3, old, 64), np.float32)) for key in ports}

    def seconds(inputs: dict[str, Any]) -> float:
        start = time.perf_counter()
        session.run(None, inputs)
        return time.perf_counter() - start

    prompt = min(seconds(feeds(PROMPT, 0)) for _ in range(3))
    token = statistics.median(seconds(feeds(1, old)) for _ in range(3) for old in range(TOKENS))
    return PROMPT / prompt, 1 / token, sum(kernel.bytes for kernel in session.profile(feeds(1, TOKENS // 2))) / 1e9


def _rows(threads: int, peer: Path) -> Iterator[list[str]]:
    peak = report("run", network("squeezenet1_1").model, "--threads", threads, "--profile")["peak"]["gb_per_s"]
    for name, precision in PRECISIONS.items():
        flags = ("-m", _their_file(precision), "-p", PROMPT, "-n", TOKENS, "-t", threads, "-r", 3, "-o", "json")
        theirs = [max(test["samples_ts"]) for test in json.loads(command(peer, *flags).output)]
        prompt, token, gigabytes = _ours(name, threads)
        pairs = [f"{own:.0f} / {other:.0f}" for own, other in zip((prompt, token), theirs, strict=True)]
        yield [precision, *pairs, f"{gigabytes * token:.0f} of {peak:.0f}"]


def run(threads: int, peer: Path | None) -> None:
    _install()
    header = ["llama.cpp's format", "prompt, tokens/s", "one at a time, tokens/s", "GB/s"]
    print_table(f"Reweave / llama.cpp, threads: {threads}", header, _rows(threads, peer or PEER / "bin/llama-bench"))
