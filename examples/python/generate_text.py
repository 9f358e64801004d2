"""Answers a question with a language model that was exported to ONNX with its cache.

Needs: pip install transformers jinja2
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import reweave


def generate(session: reweave.Session, prompt: list[int], most: int) -> Iterator[int]:
    """The likeliest token, again and again. The first call reads the whole prompt, and each later one a token."""
    ports = session.get_inputs()
    names = [port.name.replace("present", "past_key_values") for port in session.get_outputs()]
    feeds = {
        port.name: np.zeros((1, port.shape[1] or 0, 0, port.shape[3] or 0), port.dtype)
        for port in ports
        if port.name.startswith("past") and port.shape
    }
    fresh, length = prompt, 0
    for _ in range(most):
        length += len(fresh)
        feeds["input_ids"] = np.array([fresh])
        feeds["attention_mask"] = np.ones((1, length), np.int64)
        feeds["position_ids"] = np.arange(length - len(fresh), length)[None]
        feeds = dict(zip(names, session.run(None, {port.name: feeds[port.name] for port in ports}), strict=True))
        fresh = [int(feeds["logits"][0, -1].argmax())]
        yield fresh[0]


def main() -> None:
    from transformers import AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with model.onnx and the tokenizer's files")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=60)
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.folder)
    chat = [{"role": "user", "content": arguments.question}]
    prompt = tokenizer.encode(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))
    session = reweave.Session(arguments.folder / "model.onnx")

    answer, start = [], time.perf_counter()
    for token in generate(session, prompt, arguments.tokens):
        if token == tokenizer.eos_token_id:
            break
        answer.append(token)
    print(tokenizer.decode(answer))
    rate = len(answer) / (time.perf_counter() - start)
    print(f"{rate:.0f} tokens a second; compilations: {session.statistics().compilations}", file=sys.stderr)


if __name__ == "__main__":
    main()
