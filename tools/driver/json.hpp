// The drivers' results as JSON. The keys are a contract with users: they may be added to, but not changed.
#pragma once

#include <nlohmann/json.hpp>

namespace reweave::converting {
struct Audit;
}

namespace reweave::driver {

struct CompareResult;
struct ConvertResult;
struct EditResult;
struct Findings;
struct Info;
struct Matches;
struct Optimization;
struct PlanResult;
struct Tests;
struct Verification;

/// Keys keep their order.
using Json = nlohmann::ordered_json;

/// Indented. Bytes that are not UTF-8, which a model's names may hold, become U+FFFD.
std::string json_text(const Json& json);

Json to_json(const converting::Audit& audit);
Json to_json(const CompareResult& done);
Json to_json(const ConvertResult& done);
Json to_json(const EditResult& done);
Json to_json(const Findings& findings);
Json to_json(const Info& info);
/// Values appear by their names in the model.
Json to_json(const Matches& matches);
Json to_json(const Optimization& done);
Json to_json(const PlanResult& plan);
Json to_json(const Tests& tests);
Json to_json(const Verification& verification);

} // namespace reweave::driver
