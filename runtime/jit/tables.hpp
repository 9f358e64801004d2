// A plan as flat tables, which are all that a run reads. Each size in them is a register.
#pragma once

#include "codegen/code.hpp"
#include "fusion/summary.hpp"
#include "jit/weight_store.hpp"

namespace reweave::jit {

using Register = ir::DimTable::Slot;
using fusion::Int;
using fusion::TensorId;

/// Where a stored tensor's memory comes from.
struct Home {
    enum class Kind : std::uint8_t {
        none,
        constant,
        /// The caller's, and a result of an external.
        given,
        made,
        table,
        /// At `place` in the arena, since its size is a number.
        arena,
        /// The buffer number `place`, which grows as it must.
        buffer,
        /// The output number `place`, or -1 if its shape is known only after it is written.
        output
    };

    Kind kind = Kind::none;
    DType dtype = DType::undefined;
    bool opaque = false;
    Int place = 0;
    Register bytes = 0;
    Tensor constant;
};

/// A stored tensor, `offset` bytes into its home.
struct Address {
    TensorId home = 0;
    Register offset = 0;
};

/// The whole of a home, under a shape.
struct View {
    TensorId home = fusion::no_tensor;
    std::vector<Register> shape;
};

/// A tensor that is handed in. Each axis gives its size to a register, or is checked against it.
struct Arrival : View {
    std::size_t slot = 0;
    std::vector<bool> gives;
};

struct Function {
    /// Stands among the inputs for the result of the stage before.
    static constexpr TensorId band = fusion::no_tensor;

    codegen::KernelFunction call = nullptr;
    std::vector<Address> inputs;
    std::vector<Register> sizes;
    Register scratch = 0, scratch_per_line = 0;
    std::shared_ptr<const PackedWeight> weights;
    /// By their number, from 1.
    std::vector<std::string> failures;
};

/// Equal kernels share one, so that it is worked out once for all of them.
struct Scheduling {
    std::vector<fusion::StageForm> forms;
    std::vector<fusion::Extents<Register>> extents;
    /// If its sizes are numbers.
    std::optional<fusion::Schedule> fixed;
};

struct Instruction {
    enum class Kind : std::uint8_t { kernel, interpret, control, read };

    Kind kind = Kind::kernel;
    /// The homes that it is the first to write, and the results of externals that it is the last to read.
    std::vector<TensorId> fills, frees;
    /// The phase that starts after it; 0 for none.
    std::size_t phase = 0;
    fusion::KernelSummary summary;

    std::vector<Function> functions;
    std::size_t scheduling = 0;
    Address root;

    ir::Op op;
    ir::Attributes attributes;
    std::string subject;
    /// One that is left out has no home.
    std::vector<View> operands;
    std::size_t outputs = 0, control = 0;
    std::vector<Arrival> results;
    /// Of a read: elements of its operand, and the registers that take them.
    std::vector<std::pair<std::size_t, Register>> reads;
};

/// What is done as soon as a phase's sizes are known.
struct Phase {
    struct Check {
        Register left, right;
        bool at_most;
        std::string subject;
    };
    struct Table {
        TensorId home;
        std::vector<Register> parameters;
        std::function<Tensor(const fusion::Dims&)> fill;
    };

    std::vector<Check> checks;
    std::vector<Table> tables;
};

struct Tables {
    ir::DimTable sizes;
    std::vector<Phase> phases;
    /// By tensor.
    std::vector<Home> homes;
    std::vector<Arrival> inputs;
    std::vector<Instruction> instructions;
    std::vector<Scheduling> schedulings;
    std::vector<View> outputs;
    /// The homes whose memory is let go after a run.
    std::vector<TensorId> borrowed;
    Int arena_bytes = 0;
    std::size_t buffers = 0;
    /// The most pointers and sizes that one function takes.
    std::size_t most_inputs = 0, most_sizes = 0;
    /// By symbol, for profiles.
    std::vector<std::optional<Register>> symbols;
    /// Keeps the functions in memory.
    std::shared_ptr<void> code;
};

/// Generates and compiles the kernels, and asks `weights` for the constants. Throws `TooGeneral`.
Tables make_tables(const fusion::PlannedGraph& planned, WeightStore& weights, ThreadPool& pool);

} // namespace reweave::jit
