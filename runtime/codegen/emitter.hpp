// The general generator: the code for one vector of any tensor of a stage, at symbolic coordinates.
//
// The lanes of a vector are a variable of the coordinates like any other. An address in which that
// variable ends up with the factor 1 is a vector load, one without it a broadcast, any other a
// gather. The generators of the anchors bring the loops, and call `pull` and `finish` within them.
#pragma once

#include "codegen/code.hpp"
#include "codegen/ir_writer.hpp"
#include "fusion/index.hpp"

#include <map>

namespace reweave::codegen {

using fusion::Coordinates;
using fusion::Index;
using fusion::TensorId;

/// A `bool` is a byte in memory, and a bit in a register.
inline DType stored_type(DType type) {
    return type == DType::boolean ? DType::u8 : type;
}

class Emitter {
  public:
    Emitter(const fusion::Plan& plan, const fusion::Stage& stage);

    /// An index that has `value`, which is from 0 to `count` - 1.
    Index variable(const Value& value, const Size& count);
    /// The index 0, 1, .., `lanes` - 1 of the vector that is being computed.
    Index lane(Int lanes);
    Coordinates unflatten(const Index& flat, std::span<const Size> shape) { return space_.unflatten(flat, shape); }
    Index dot(const Coordinates& at, const Sizes& strides) { return space_.dot(at, strides); }
    Value value(const Index& index);
    Value size(const Size& size);
    /// One of the function's numbers.
    Value number(std::size_t place);

    using VectorBody = std::function<void(const Index& first, Int lanes)>;
    /// `body` for each vector of [begin, end), where `begin` is a whole number of vectors, and so
    /// is `end` unless it is `count`. The range may be empty. What is left over has code of its own: a
    /// shorter vector or, if `count` is open, a loop over single elements. `lanes` may be several registers.
    void for_vectors(const Value& begin, const Value& end, const Size& count, const VectorBody& body, Int lanes = 0);

    /// How many of `count` taps, the first at `origin` and each `dilation` after the last, lie below `limit`.
    Value taps_below(const Value& origin, Int dilation, Int count, const Size& limit);

    /// The elements `at` of a tensor, computed or loaded. A scalar if they are all the same one.
    Value pull(TensorId id, const Coordinates& at);
    /// Takes the anchor's elements `at` through the epilogue, and stores them.
    void finish(const Value& result, const Coordinates& at);
    /// Stores `result` as the elements `at` of the root.
    void store(const Value& result, const Coordinates& at);
    /// Prefetches what `finish` will read and write for the anchor's element `at`.
    void anticipate(const Coordinates& at);
    /// The same for what `pull` will read through elementwise formulas. `at` may lie outside the tensor.
    void anticipate_pull(TensorId id, const Coordinates& at);
    /// The first element of an operand of a strided anchor.
    Value operand(std::size_t slot);
    /// `bytes` more of the thread's own memory.
    Value scratch(const Size& bytes);
    /// All the rest of it: `bytes` for each line of the call.
    Value scratch_by_lines(const Size& bytes);
    /// The first element of a stored tensor that the function reads, or writes beside its root.
    Value base(TensorId id);
    /// Where the root's elements `at` are, which must be consecutive.
    Value place(const Coordinates& at) { return address(stage.root, builder.argument(output_slot), at); }
    /// The coordinates in the first operand of a gather or a scatter, whose indices start at operand `first`.
    Coordinates indexed(TensorId id, std::size_t first, const Coordinates& at);
    /// Makes the function fail, in the name of `id`'s node.
    void check(const Value& failed, TensorId id, const char* cause);

    /// How many vectors so far were not consecutive in memory.
    [[nodiscard]] int scattered() const { return scattered_; }
    StageCode take();

    const fusion::Plan& plan;
    const fusion::Program& program;
    const fusion::Stage& stage;
    /// Floats in a register.
    const Int width;
    IrWriter builder;

  private:
    struct Known {
        TensorId id;
        Coordinates at;
        Value value;
    };

    /// The values of the atoms that one index has met so far.
    using AtomValues = std::map<std::uint32_t, Value>;

    Value value(const Index& index, AtomValues& known);
    Value atom_value(std::uint32_t atom, AtomValues& known);
    Value quotient(const fusion::IndexSpace::Atom& atom, const Value& dividend);
    Int lanes_of(const Index& index);
    Int lanes_of(const Coordinates& at);
    /// Whether `index` provably lies within 2^`bits` of 0.
    [[nodiscard]] bool is_within(const Index& index, unsigned bits) const;
    /// One pointer, if the elements are consecutive or the same; otherwise one for each lane.
    Value address(TensorId id, const Value& start, const Coordinates& at);
    /// The value of `index` in one lane, if that alone decides it.
    [[nodiscard]] std::optional<Int> in_lane(const Index& index, Int lane);
    /// Elements whose places in a vector are the same for all vectors, as a few consecutive loads. Unset for others.
    Value load_in_runs(TensorId id, const Index& flat, Type type);
    Value load(TensorId id, const Coordinates& at);
    Value evaluate(TensorId id, const Coordinates& at);
    Value compute(TensorId id, const Coordinates& at);
    Value map(TensorId id, const Coordinates& at);
    Value pad(TensorId id, const Coordinates& at);
    Value concat(TensorId id, const Coordinates& at, std::size_t first, std::size_t last, const Size& start);
    Value choose(const Value& condition, Type type, const std::function<Value()>& yes,
                 const std::function<Value()>& no);
    /// The coordinates of `next` in the epilogue, from those of its operand on the way there.
    Coordinates advance(TensorId next, const std::map<TensorId, Coordinates>& places);

    fusion::IndexSpace space_;
    /// By atom. A lane's value is a ramp; any other vector comes from the data.
    std::map<std::uint32_t, Value> variables_;
    std::map<std::uint32_t, Int> atom_lanes_;
    std::map<Int, Index> lanes_;
    std::vector<Known> known_;
    /// The lanes that count, where a condition differs between them.
    Value mask_;
    int scattered_ = 0;
    StageCode code_;
};

// The generators, by anchor.
void generate_loop(Emitter& emitter, bool banded);
void generate_reduction(Emitter& emitter);
void generate_normalization(Emitter& emitter);
void generate_blocks(Emitter& emitter);
void generate_running_sum(Emitter& emitter);
void generate_scatter(Emitter& emitter);
void generate_window(Emitter& emitter);
void generate_contraction(Emitter& emitter);
void generate_open_contraction(Emitter& emitter);
void generate_sparse_product(Emitter& emitter);
void generate_winograd(Emitter& emitter);
void generate_attention(Emitter& emitter);
void generate_recurrence(Emitter& emitter);

} // namespace reweave::codegen
