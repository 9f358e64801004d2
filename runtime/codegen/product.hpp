// What the generators of matrix products and direct convolutions share. The two differ only in
// their strides: a convolution's sum has an axis for each of its kernel's.
#pragma once

#include "codegen/emitter.hpp"
#include "codegen/tile.hpp"
#include "fusion/loads.hpp"

namespace reweave::codegen {

class ProductGenerator {
  protected:
    explicit ProductGenerator(Emitter& emitter);

    /// The first row of a tile within its run, and a count of the tiles or rows before it in this call.
    struct Place {
        Coordinates outer;
        Value first, ordinal;
    };

    /// Weights that stay in the cache let the tiles go outside, where memory is read in order.
    [[nodiscard]] bool weights_stay() const;
    /// `body` for each of the call's groups, with `group_` set.
    void for_groups(const std::function<void()>& body);
    /// `body` for the call's rows [begin, stop) of each run. It carries one count, from 0.
    using RunBody =
        std::function<Values(const Coordinates& outer, const Value& begin, const Value& stop, const Values&)>;
    void for_runs(const RunBody& body);
    void for_rows(const Place& place, const Value& count,
                  const std::function<void(const Value& number, const Index& row)>& body);
    Coordinates coordinates(const Place& place, const Index& row, const Index& column);
    /// For the current group and pass.
    TileProduct tile_product(const Place& place, const Index& first, const Index& panel, Dims vectors);
    /// If it `widens_`: writes a panel's weights as floats, and makes a product with that panel read those.
    void widen_panel(const Index& panel);
    [[nodiscard]] TileProduct with_wide_panel(TileProduct product) const;
    /// Prefetches what the epilogue of a tile will touch, unless it is likely to be in the cache.
    void anticipate(const Place& place, const Value& rows, const Index& column, Int columns);

    Emitter& e_;
    IrWriter& b_;
    const fusion::Primitive& anchor_;
    fusion::Runs runs_;
    Size group_columns_, pixels_per_line_;
    Int rows_, panel_, groups_;
    bool packed_;
    /// In words: from one panel of the weights to the next and, if they are packed, from one step to the next.
    Int panel_stride_, packed_row_ = 0;
    std::shared_ptr<const Packing> coded_;
    /// Whether codes beside floats are widened once for all the tall tiles of a panel, and not by each.
    bool widens_ = false;
    /// Of one pass. The passes cut the axis `pass_axis_`.
    std::vector<Depth> depths_;
    Int passes_;
    std::size_t pass_axis_ = 0;
    Index group_, pass_;

  private:
    Size group_left_, group_right_, pass_left_, pass_right_;
    Value wide_panel_;
};

} // namespace reweave::codegen
