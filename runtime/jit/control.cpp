#include "jit/control.hpp"

#include "jit/routine.hpp"
#include "support/text.hpp"

namespace reweave::jit {

using ops::Datum;

CompiledControl::CompiledControl(fusion::Control control, Context& context, int depth)
    : node_(std::move(control.node)), fillings_(std::move(control.fillings)) {
    // Each level is a few calls deep on the stack.
    constexpr int deepest = 256;
    if (depth > deepest)
        fail<Unsupported>("unsupported: more than ", deepest,
                          " bodies, or results of unknown rank, lie within each other");
    for (ir::Graph& body : control.bodies)
        bodies_.push_back(std::make_unique<Routine>(std::move(body), context, depth));
}

CompiledControl::CompiledControl(CompiledControl&& other) noexcept = default;
CompiledControl::~CompiledControl() = default;

std::vector<Datum> CompiledControl::run(const std::vector<Datum>& operands, const Call& call) const {
    if (node_.bodies.empty())
        return bodies_[0]->run(operands, call);
    std::vector<std::vector<Tensor>> items(fillings_.size());
    std::vector<Datum> all;
    const auto run_body = [&](std::size_t body, std::span<const Datum> inputs, std::span<const Datum> captures,
                              const ops::Context& reference) {
        all.assign(inputs.begin(), inputs.end());
        all.insert(all.end(), captures.begin(), captures.end());
        std::vector<Datum> results = bodies_[body]->run(all, {reference, call.profile});
        for (std::size_t i = 0; i < fillings_.size(); ++i)
            items[i].push_back(results[fillings_[i].slot + 1].tensor);
        return results;
    };
    std::vector<Datum> results = ops::evaluate_control(node_, operands, call.reference, run_body);
    for (std::size_t i = 0; i < fillings_.size(); ++i) {
        const Datum sequence{{}, std::make_shared<const std::vector<Tensor>>(std::move(items[i]))};
        const auto& joining = fillings_[i].joining;
        results[fillings_[i].slot] =
            joining ? ops::evaluate(ir::Op("ConcatFromSequence"), *joining, {&sequence, 1}, 1)[0] : sequence;
    }
    return results;
}

} // namespace reweave::jit
