// Decides what to take of an offer, by compiling it. So nothing that is claimed can fail to compile later.
#pragma once

#include "jit/routine.hpp"
#include "match/compiled.hpp"
#include "provider/offer.hpp"

namespace reweave::provider {

/// What all the regions of a session share: threads, weights and the user's rules.
struct Engine {
    Engine(const fusion::Options& options, std::vector<matching::Compiled> rules)
        : context(options), rules(std::move(rules)) {}

    jit::Context context;
    std::vector<matching::Compiled> rules;
    std::map<std::string, std::string> parameters;
    /// ONNX Runtime has work of its own between the regions.
    bool is_shared = false;
};

struct Claim {
    Region nodes;
    std::vector<std::string> inputs, outputs;
    std::unique_ptr<jit::Routine> routine;
    /// Why the user's rules failed on it. It is claimed all the same, since only compiling can fail a session.
    std::string fault;
};

/// `note` hears why a node is left, and which of the rules fire.
std::vector<Claim> claim(Offer& offer, Engine& engine, const std::function<void(const std::string&)>& note);

} // namespace reweave::provider
