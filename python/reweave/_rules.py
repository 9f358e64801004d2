"""The commands that look at rules, which are paths or text. Keyword arguments mirror their flags."""

import json

from . import _arguments as arguments
from . import _native
from ._arguments import ModelSource, Names, Numerics, Parameters, Path, RuleSources
from ._functions import Functions, define
from ._results import Findings, Match, RuleTests, Verification, parse


def match(
    model: ModelSource,
    rules: Path,
    *,
    pattern: str | None = None,
    after_std: bool = False,
    numerics: Numerics = "rounding",
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> list[Match]:
    """The matches, in graph order, of each rule and parameterless pattern of `rules`, or only of `pattern`."""
    flags = arguments.flags(locals())
    (compiled,) = arguments.compile_rules([rules])
    define([compiled], functions)
    return [
        Match(entry["name"], entry["root"], entry["bindings"], tuple(entry.get("roots", [entry["root"]])))
        for entry in json.loads(_native.match(arguments.load(model), compiled, flags))["matches"]
    ]


def why(
    model: ModelSource,
    rules: Path,
    value: str,
    *,
    pattern: str | None = None,
    after_std: bool = False,
    numerics: Numerics = "rounding",
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> dict[str, str]:
    """For each rule and pattern: that it matches at `value`, or what stops it. This is `match --why`."""
    if not value:
        raise _native.Error("name the value or node to ask about")
    flags = arguments.flags(locals())
    (compiled,) = arguments.compile_rules([rules])
    define([compiled], functions)
    return dict(json.loads(_native.match(arguments.load(model), compiled, flags)).get("why", {}))


def check(rules: RuleSources) -> Findings:
    """Every error and warning. None of them is raised."""
    sources = arguments.rule_sources(rules)
    if not sources:
        raise _native.Error("name the rules to check")
    return parse(Findings, _native.check(sources))


def verify(
    rules: RuleSources | None = None,
    *,
    std: bool = False,
    only: Names | None = None,
    instances: int | None = None,
    seed: int = 0,
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> Verification:
    """Tests and proves that rules and laws keep their numerics level. With `std`, the shipped ones too."""
    flags = arguments.flags(locals())
    sets = arguments.compile_rules(rules)
    define(sets, functions)
    return parse(Verification, _native.verify(sets, flags))


def test(rules: RuleSources, *, param: Parameters | None = None, functions: Functions | None = None) -> RuleTests:
    """Runs the `test`s that the rules declare."""
    flags = arguments.flags(locals())
    sets = arguments.compile_rules(rules)
    if not sets:
        raise _native.Error("name the rules to test")
    define(sets, functions)
    return parse(RuleTests, _native.test(sets, flags))


vars(test)["__test__"] = False  # or pytest would collect it wherever it is imported
