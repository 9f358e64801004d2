// The drivers' results as JSON. The keys are a contract with users: they may be added to, but not changed.
#pragma once

#include <nlohmann/json.hpp>

namespace reweave::comparing {
struct Comparison;
struct LayerError;
} // namespace reweave::comparing

namespace reweave::driver {

struct ConvertResult;
struct Findings;
struct Matches;
struct Optimization;
struct Tests;

/// Keys keep their order.
using Json = nlohmann::ordered_json;

/// Indented. Bytes that are not UTF-8, which a model's names may hold, become U+FFFD.
std::string json_text(const Json& json);

Json to_json(const comparing::Comparison& comparison);
Json to_json(const std::vector<comparing::LayerError>& layers);
Json to_json(const ConvertResult& done);
Json to_json(const Findings& findings);
/// Values appear by their names in the model.
Json to_json(const Matches& matches);
Json to_json(const Optimization& done);
Json to_json(const Tests& tests);

} // namespace reweave::driver
