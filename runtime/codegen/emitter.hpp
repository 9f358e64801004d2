// The general generator: the code for one vector of any tensor of a stage, at symbolic coordinates.
//
// The lanes of a vector are a variable of the coordinates like any other. An address in which that
// variable ends up with the factor 1 is a vector load, one without it a broadcast, any other a
// gather. The generators of the anchors bring the loops, and call `pull` and `finish` within them.
#pragma once

#include "codegen/builder.hpp"
#include "codegen/code.hpp"
#include "fusion/index.hpp"

#include <map>

namespace reweave::codegen {

using fusion::Coordinates;
using fusion::Index;
using fusion::TensorId;

class Emitter {
  public:
    Emitter(const fusion::Plan& plan, const fusion::Stage& stage);

    /// An index that has `value`, which is from 0 to `count` - 1.
    Index variable(const Value& value, Int count);
    /// The index 0, 1, .., `lanes` - 1 of the vector that is being computed.
    Index lane(Int lanes);
    Coordinates unflatten(const Index& flat, std::span<const Int> shape) { return space_.unflatten(flat, shape); }
    Value value(const Index& index);

    using VectorBody = std::function<void(const Index& first, Int lanes)>;
    /// `body` for each vector of [begin, end), where `begin` is a whole number of vectors, and so
    /// is `end` unless it is `count`. The range may be empty. A last, shorter vector has code of its own.
    void for_vectors(const Value& begin, const Value& end, Int count, const VectorBody& body);

    /// How many of `count` taps, the first at `origin` and each `dilation` after the last, lie below `limit`.
    Value taps_below(const Value& origin, Int dilation, Int count, Int limit);

    /// The elements `at` of a tensor, computed or loaded. A scalar if they are all the same one.
    Value pull(TensorId id, const Coordinates& at);
    /// Takes the anchor's elements `at` through the epilogue, and stores them.
    void finish(const Value& result, const Coordinates& at);
    /// Stores `result` as the elements `at` of the root.
    void store(const Value& result, const Coordinates& at);
    /// Prefetches what `finish` will read and write for the anchor's element `at`.
    void anticipate(const Coordinates& at);
    /// The first element of an operand of a strided anchor.
    Value operand(std::size_t slot);
    /// `bytes` more of the thread's own memory.
    Value scratch(Int bytes);

    /// How many vectors so far were not consecutive in memory.
    [[nodiscard]] int scattered() const { return scattered_; }
    StageCode take();

    const fusion::Plan& plan;
    const fusion::Program& program;
    const fusion::Stage& stage;
    /// Floats in a register.
    const Int width;
    Builder builder;

  private:
    struct Known {
        TensorId id;
        Coordinates at;
        Value value;
    };

    Value atom_value(std::uint32_t atom);
    [[nodiscard]] Int lanes_of(const Index& index) const;
    [[nodiscard]] Int lanes_of(const Coordinates& at) const;
    Value base(TensorId id);
    /// One pointer, if the elements are consecutive or the same; otherwise one for each lane.
    Value address(TensorId id, const Value& start, const Coordinates& at);
    Value load(TensorId id, const Coordinates& at);
    Value evaluate(TensorId id, const Coordinates& at);
    Value compute(TensorId id, const Coordinates& at);
    Value map(TensorId id, const Coordinates& at);
    Value pad(TensorId id, const Coordinates& at);
    Value concat(TensorId id, const Coordinates& at, std::size_t first, std::size_t last, Int start);
    Value gather(TensorId id, const Coordinates& at);
    Value choose(const Value& condition, Type type, const std::function<Value()>& yes,
                 const std::function<Value()>& no);
    void check(const Value& failed, TensorId id, const char* cause);
    /// The coordinates of `next` in the epilogue, from those of its operand on the way there.
    Coordinates advance(TensorId next, const std::map<TensorId, Coordinates>& places);

    fusion::IndexSpace space_;
    /// By atom. A lane's value is a ramp; any other vector comes from the data.
    std::map<std::uint32_t, Value> variables_;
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
void generate_window(Emitter& emitter);
void generate_contraction(Emitter& emitter);
void generate_winograd(Emitter& emitter);

} // namespace reweave::codegen
