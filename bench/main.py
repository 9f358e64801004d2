"""The benchmarks, each beside its peers in one run. docs/benchmarks.md gives the method."""

import argparse
from pathlib import Path

import editing
import jobs
import optimizing
import precision
import rewriting
import running
import savings
import scaling
import targeting
import tokens
from measure import WORK
from networks import NAMES, network

PARTS = ("jobs", "tokens", "rewrite", "optimize", "latency", "start", "target", "scaling", "edit", "precision", "laws")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument(
        "--rounds", type=int, help="turns of each runtime; default: 7 for latency, 5 for target, 2 for jobs"
    )
    parser.add_argument("--no-tvm", action="store_true", help="leave out TVM, which takes most of the time")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the latencies")
    parser.add_argument("--commands", nargs="+", default=[], metavar="NAME", help="only these, for scaling")
    parser.add_argument("--jobs", nargs="+", default=[], metavar="WORD", help="only the jobs with these in their names")
    parser.add_argument("--llama-bench", type=Path, metavar="FILE", help="for tokens; default: conda-forge's build")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")

    WORK.mkdir(parents=True, exist_ok=True)
    if "jobs" in parts:
        jobs.run(arguments.jobs, arguments.threads, arguments.rounds or 2)
    if "tokens" in parts:
        tokens.run(max(arguments.threads), arguments.llama_bench)
    if "laws" in parts:
        savings.laws()
        savings.cost_model([network(name).model for name in arguments.models])
    if "rewrite" in parts:
        rewriting.run()
    if "optimize" in parts:
        optimizing.run(arguments.models)
    if "latency" in parts:
        results = running.latency(arguments.models, arguments.threads, arguments.rounds or 7, not arguments.no_tvm)
        if arguments.chart:
            running.write_chart(results, arguments.chart)
    if "start" in parts:
        running.start_up(arguments.models, max(arguments.threads))
    if "target" in parts:
        targeting.run(max(arguments.threads), arguments.rounds or 5)
    if "scaling" in parts:
        scaling.run(arguments.commands)
    if "edit" in parts:
        editing.run()
    if "precision" in parts:
        precision.run()


if __name__ == "__main__":
    main()
