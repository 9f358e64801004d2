// What the two generators of attention share: the queries of one key head, and its keys in blocks.
//
// A line is one query. Those that share a key head are consecutive, by position and then by head,
// so the head is read once for all of them. Both keep a running softmax: the greatest score so
// far, the sum of the weights, and the weighted values, which shrink when the greatest grows.
#pragma once

#include "codegen/emitter.hpp"
#include "codegen/tile.hpp"

namespace reweave::codegen {

class KeyHead {
  public:
    using Operand = fusion::Attention::Operand;

    /// Keys [first, first + count), which lie in the cache or after it.
    struct Block {
        Value first, count;
        Value keys, key_stride, values, value_stride;
    };

    /// For the head number `head` of all the batch's.
    KeyHead(Emitter& emitter, const Value& head);

    /// The first element of a query's row of an operand.
    Value row_of(Operand operand, const Value& query);
    /// The last key that a query may see.
    Value horizon_of(const Value& query);
    /// Scores under the soft cap, if there is one.
    Value capped(const Value& scores);
    /// `body` for each block of up to `length` keys. If `joins` holds, the block is first copied to the new cache.
    Values for_blocks(Int length, const Value& joins, const Values& initial,
                      const std::function<Values(const Block&, const Values&)>& body);
    /// Whether all of its keys and values are finite, so that a weight of 0 leaves no trace. Reads them the first time.
    Value is_finite();
    /// Stores a query's result from its weighted values, of which `vector` gives `lanes` from `first`, and their
    /// weight.
    void finish(const Value& query, const Value& weight, const std::function<Value(Int first, Int lanes)>& vector);

    Emitter& e;
    IrWriter& b;
    const fusion::Primitive& anchor;
    const fusion::Attention& form;
    /// The query heads for each key head, and the sizes of a key and of a value.
    const Int group, key_size, value_size;
    /// The call's queries of this head, and whether it is the call that writes the head's cache.
    Value begin, end, owns_cache;

  private:
    [[nodiscard]] const Sizes& shape(Operand operand) const { return e.program[anchor.operands[operand]].shape; }
    Value start_of(Operand operand);
    void copy(const Block& block);

    Size past_, length_;
    Index batch_, key_head_;
    /// 0 until the head is read, then 1 if it is finite and 2 if not; and what weights of 0 make of its values.
    Value state_, zero_sums_;
};

/// `size` floats, the last vector filled up with zeros.
Values load_row(Emitter& emitter, const Value& row, Int size);
/// As many vectors as each has lanes, with rows and columns exchanged.
Values transposed(IrWriter& builder, Values rows);
/// Of as many: lane i is the sum of the lanes of vector i.
Value lane_sums(IrWriter& builder, Values vectors);

/// A few queries, one at a time: bound by reading the keys and values.
void attend_singly(KeyHead& head, Int most_queries);
/// Many, as the lanes of register tiles.
void attend_by_tiles(KeyHead& head);

} // namespace reweave::codegen
