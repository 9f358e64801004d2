#include "codegen/code.hpp"

#include "codegen/emitter.hpp"
#include "support/text.hpp"

namespace reweave::codegen {
namespace {

using fusion::Kind;
using fusion::Primitive;

/// If `banded`, the stage's lines are exact parts of its result; otherwise a stage without
/// natural lines may share its work among them as it likes.
StageCode generate_stage(const fusion::Plan& plan, const fusion::Stage& stage, bool banded) {
    Emitter emitter(plan, stage);
    if (stage.anchor == fusion::no_tensor) {
        generate_loop(emitter, banded);
        return emitter.take();
    }
    const Primitive& anchor = plan.program[stage.anchor];
    switch (anchor.kind) {
    case Kind::reduce: generate_reduction(emitter); break;
    case Kind::normalize:
        (anchor.norm == fusion::Norm::blocks ? generate_blocks : generate_normalization)(emitter);
        break;
    case Kind::window: generate_window(emitter); break;
    case Kind::cumulative: generate_running_sum(emitter); break;
    case Kind::scatter: generate_scatter(emitter); break;
    case Kind::attention: generate_attention(emitter); break;
    case Kind::recurrent: generate_recurrence(emitter); break;
    default:
        if (!anchor.window.tile.empty())
            generate_winograd(emitter);
        else if (anchor.is_sparse())
            generate_sparse_product(emitter);
        else
            (stage.open ? generate_open_contraction : generate_contraction)(emitter);
    }
    return emitter.take();
}

} // namespace

std::vector<StageCode> generate(const fusion::Plan& plan, const fusion::FusionGroup& group) {
    std::vector<StageCode> codes;
    for (std::size_t i = 0; i < group.stages.size() && !plan.program[group.root()].is_outside(); ++i)
        codes.push_back(generate_stage(plan, group.stages[i], i + 1 < group.stages.size()));
    return codes;
}

std::string listing(const fusion::Plan& plan) {
    std::string text;
    std::size_t number = 0;
    for (const fusion::FusionGroup& group : plan.groups) {
        number += group.is_listed ? 1 : 0;
        std::size_t stage = 0;
        for (const StageCode& code : generate(plan, group))
            text += cat("; kernel ", number, " (", describe(plan, group), "), stage ", ++stage, "; sizes [",
                        join(code.sizes), "]\n", code.module);
    }
    return text;
}

} // namespace reweave::codegen
