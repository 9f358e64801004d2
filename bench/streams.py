"""Streams of requests whose sizes change. Each drives its models, and yields a part of every answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from measure import Feeds
from numpy.random import Generator
from numpy.typing import NDArray

Answers = Iterator[NDArray[Any]]


@dataclass(frozen=True)
class Served:
    """A model in some runtime."""

    shapes: Mapping[str, Sequence[Any]]
    call: Callable[[Feeds], Feeds]

    def __call__(self, offered: Feeds) -> Feeds:
        return self.call({name: offered[name] for name in self.shapes})

    def first(self, offered: Feeds) -> NDArray[Any]:
        return next(iter(self(offered).values()))

    def empty_cache(self) -> Feeds:
        past = {name: shape for name, shape in self.shapes.items() if name.startswith("past")}
        return {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in past.items()}


def _size(rng: Generator, low: int, high: int) -> int:
    """Short requests are the more common."""
    return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))


def _ids(rng: Generator, *shape: int) -> NDArray[np.int64]:
    return rng.integers(200, 5000, shape)


def _next_cache(results: Feeds) -> Feeds:
    return {name.replace("present", "past_key_values"): x for name, x in results.items() if name.startswith("present")}


def sentences(
    rng: Generator, encoder: Served, count: int = 60, batch: int = 8, low: int = 5, high: int = 256
) -> Answers:
    for _ in range(count):
        ids = _ids(rng, _size(rng, 1, batch), _size(rng, low, high))
        lengths = np.append(ids.shape[1], rng.integers(1, ids.shape[1] + 1, len(ids) - 1))
        mask = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)
        yield encoder.first({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[:, 0]


def text(rng: Generator, decoder: Served, prompts: int = 2, low: int = 8, high: int = 60) -> Answers:
    """Tokens are drawn and not chosen, so that all runtimes get the same requests."""
    for _ in range(prompts):
        cache, seen = decoder.empty_cache(), 0
        for count in [_size(rng, low, high), *[1] * 39]:
            positions = np.arange(seen, seen := seen + count)[None]
            feeds = {"input_ids": _ids(rng, 1, count), "position_ids": positions}
            results = decoder(feeds | {"attention_mask": np.ones((1, seen), np.int64)} | cache)
            cache = _next_cache(results)
            yield results["logits"][0, -1, ::16]


def translations(rng: Generator, encoder: Served, decoder: Served) -> Answers:
    for _ in range(5):
        ids = _ids(rng, 1, _size(rng, 8, 80))
        mask = np.ones_like(ids)
        state = decoder.empty_cache() | {"encoder_attention_mask": mask}
        state["encoder_hidden_states"] = encoder.first({"input_ids": ids, "attention_mask": mask})
        for step in range(24):
            feeds = {"use_cache_branch": np.array([step > 0]), "cache_position": np.array([step])}
            results = decoder(state | feeds | {"input_ids": _ids(rng, 1, 1)})
            # After the first step the encoder's entries come back as dummies.
            state |= {name: x for name, x in _next_cache(results).items() if step == 0 or ".decoder." in name}
            yield results["logits"][0, -1, ::16]


def piper(rng: Generator, voice: Served) -> Answers:
    for _ in range(8):
        ids = rng.integers(14, 38, (1, _size(rng, 20, 120)))
        ids[:, 1::2] = 0
        silence = np.array([0, 1, 0], np.float32)
        yield voice.first({"input": ids, "input_lengths": np.array([ids.size]), "scales": silence})


def kokoro(rng: Generator, voice: Served) -> Answers:
    """No two runtimes agree on the wave's phase, so the answer is its mean spectrum."""
    for _ in range(4):
        ids = np.pad(rng.integers(43, 68, (1, _size(rng, 8, 20))), [(0, 0), (1, 1)])
        style = rng.normal(0, 0.1, (1, 256)).astype(np.float32)
        wave = voice.first({"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}).ravel()
        frames = wave[: wave.size - wave.size % 128].reshape(-1, 128)
        yield np.abs(np.fft.rfft(frames * np.hanning(128))).mean(axis=0)


def images(rng: Generator, classifier: Served, batch: int = 1) -> Answers:
    ((name, shape),) = classifier.shapes.items()
    for _ in range(40):
        noise = rng.standard_normal((_size(rng, 1, batch), *shape[1:])) + np.linspace(-1, 2, shape[-1])
        yield classifier.first({name: noise.astype(np.float32)})


def words(rng: Generator, tagger: Served) -> Answers:
    for _ in range(80):
        yield tagger.first({"ids": _ids(rng, _size(rng, 5, 200), _size(rng, 1, 8))})
