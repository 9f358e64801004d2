#include "tools/driver/planning.hpp"

#include "codegen/code.hpp"
#include "fusion/print.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"

namespace reweave::driver {

PlanResult plan_kernels(ir::Model model, std::span<const matching::Compiled> rules, const PlanRequest& request) {
    const std::optional<Fusion> scheme = parse_fusion(request.fusion);
    if (!scheme)
        fail("--fusion is one of none, classic and full, not ", quote(request.fusion));
    if (!request.emit.empty() && request.emit != "program" && request.emit != "llvm")
        fail("--emit is program or llvm, not ", quote(request.emit));
    if (request.threads < 0 || request.threads > 1024)
        fail("--threads must be from 1 to 1024");
    declare_externs(model, rules);
    io::fix_sizes(model, request.sizes);
    PlanResult done;
    for (const ir::ValueId id : model.graph.inputs())
        if (const ir::Value& input = model.graph[id]; input.facts.shape.has_rank() && !input.facts.shape.is_static())
            done.notes.push_back(cat("input ", quote(input.name), " is ", input.facts,
                                     "; the plan serves every size, and its figures count open ones as 1"));
    const fusion::PlannedGraph planned =
        fusion::plan_model(std::move(model), {fusion::host_machine(request.threads), *scheme, request.numerics});
    if (request.emit.empty()) {
        done.kernels = kernels_of(planned);
        done.deferred = deferred_operators(planned);
    } else {
        done.listing = request.emit == "program" ? to_string(planned.plan.program) : codegen::listing(planned.plan);
    }
    return done;
}

} // namespace reweave::driver
