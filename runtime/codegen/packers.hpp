// What the packing of floats and of codes share.
#pragma once

#include "codegen/weights.hpp"

namespace reweave::codegen {

/// Whole rows of a panel, in the form that `load_floats` reads.
void narrow_floats(const Packing& packing, const float* floats, fusion::Int count, float* packed);

// The part of `pack` and `unpack` that is for codes.
void pack_codes(const Packing& packing, fusion::Int panel, const std::byte* source, float* packed,
                Remainders& remainders);
void unpack_codes(const Packing& packing, fusion::Int panel, const float* packed, std::span<const std::uint32_t> table,
                  std::byte* source);

} // namespace reweave::codegen
