#include "tools/compare/gates.hpp"

#include "io/written.hpp"
#include "schema/schema.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::comparing {
namespace {

/// An operator goes by its bare name, or by "com.example.Name".
bool names(const std::string& text, ir::Op op) {
    return text == op.name() || text == to_string(op) || (op.domain().empty() && text == "ai.onnx." + op.name());
}

} // namespace

Tolerance Gates::tolerance() const {
    return {rtol, atol.value_or(Tolerance().absolute), min_cosine, rtol || atol || !min_cosine, min_cosine.has_value()};
}

std::string usage_fault(const Gates& gates) {
    const auto exceeds = [](std::optional<double> value, double most) {
        return value && !(*value >= 0 && *value <= most);
    };
    if (exceeds(gates.rtol, 1e300) || exceeds(gates.atol, 1e300))
        return "--rtol and --atol must be finite, and 0 or more";
    return exceeds(gates.min_cosine, 1) ? "--min-cosine must be from 0 to 1" : "";
}

void require_known_operators(const Gates& gates, const ir::Model& model) {
    std::vector<std::string> known;
    for (const std::string& name : gates.forbid) {
        if (name.find('.') != std::string::npos || schema::find(ir::Op(name)) != nullptr)
            continue;
        if (known.empty()) {
            for (const schema::Schema* schema : schema::all())
                known.push_back(schema->op.name());
            for (const io::WrittenNode& node : io::written_nodes(model))
                known.push_back(node.op.name());
        }
        if (const auto near = nearest_name(name, known); near && std::ranges::count(known, name) == 0)
            fail("--forbid ", quote(name), " is no operator of ONNX or of the model; did you mean ", quote(*near),
                 "? One of another domain may be written as 'com.example.Name'");
    }
}

void require_none_forbidden(const Gates& gates, const ir::Model& model) {
    if (gates.forbid.empty())
        return;
    const std::vector<io::WrittenNode> nodes = io::written_nodes(model);
    std::vector<std::string> failures;
    for (const std::string& name : gates.forbid) {
        const auto is_forbidden = [&](const io::WrittenNode& node) { return names(name, node.op); };
        const auto first = std::ranges::find_if(nodes, is_forbidden);
        if (first == nodes.end())
            continue;
        const auto count = std::ranges::count_if(nodes, is_forbidden);
        failures.push_back(cat("--forbid ", name, " fails: ", count, count == 1 ? " is left," : " are left, the first",
                               " at ", quote(first->name),
                               first->function.empty() ? "" : " in the function " + quote(first->function)));
    }
    if (!failures.empty())
        fail(join(failures, "; "), ". Nothing was written");
}

std::string failed_limit(const Gates& gates, const Comparison& comparison) {
    const auto output = std::ranges::find(comparison.outputs, false, &Difference::agrees);
    if (!gates.limits_error() || output == comparison.outputs.end())
        return {};
    std::vector<std::string> flags;
    const bool is_askew = gates.min_cosine && output->cosine < *gates.min_cosine;
    if (gates.rtol && !is_askew)
        flags.push_back(cat("--rtol ", *gates.rtol));
    if (gates.atol && !is_askew)
        flags.push_back(cat("--atol ", *gates.atol));
    if (flags.empty())
        flags.push_back(cat("--min-cosine ", *gates.min_cosine));
    return cat(join(flags, " "), " fails: the output ", quote(output->name),
               !output->mismatch.empty()               ? " differs: " + output->mismatch
               : !std::isfinite(output->max_error)     ? " has a NaN or an infinity that the other model lacks"
               : !is_askew && !output->resized.empty() ? " differs: " + output->resized
               : is_askew                              ? cat(" has the cosine ", output->cosine)
                                                       : " differs by up to " + error_text(output->max_error));
}

void require_close(const Gates& gates, const Comparison& comparison) {
    if (const std::string failure = failed_limit(gates, comparison); !failure.empty())
        fail(failure, "; ", verdict(comparison), ". Nothing was written");
}

} // namespace reweave::comparing
