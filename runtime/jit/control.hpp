// `If`, `Loop`, `Scan` and `SequenceMap` on compiled bodies. What they mean is the reference engine's.
#pragma once

#include "fusion/bodies.hpp"
#include "jit/context.hpp"

namespace reweave::jit {

class Routine;

class CompiledControl {
  public:
    /// Compiles every body, also those that may never run.
    CompiledControl(fusion::Control control, Context& context, int depth);
    CompiledControl(CompiledControl&& other) noexcept;
    ~CompiledControl();

    [[nodiscard]] std::vector<ops::Datum> run(const std::vector<ops::Datum>& operands, const Call& call) const;

  private:
    ir::Node node_;
    std::vector<fusion::Control::Filling> fillings_;
    std::vector<std::unique_ptr<Routine>> bodies_;
};

} // namespace reweave::jit
