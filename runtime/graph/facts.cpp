#include "graph/facts.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::ir {

Shape Shape::unranked(std::uint64_t key) {
    Shape shape;
    shape.key_ = mix(key, 1) | 1U;
    return shape;
}

bool Shape::is_static() const {
    return has_rank() && std::ranges::all_of(dims_, &Dim::is_known);
}

std::vector<std::int64_t> Shape::sizes() const {
    if (!is_static())
        fail<InternalError>("the shape ", *this, " is not static");
    std::vector<std::int64_t> sizes(dims_.size());
    std::ranges::transform(dims_, sizes.begin(), &Dim::value);
    return sizes;
}

std::uint64_t Shape::hash() const {
    std::uint64_t hash = mix(key_, dims_.size());
    for (const Dim& dim : dims_)
        hash = mix(hash, dim.hash());
    return hash;
}

Facts Facts::tensor(DType type, Shape shape) {
    Facts facts;
    facts.dtype = type;
    facts.shape = std::move(shape);
    return facts;
}

Facts Facts::of(Tensor constant) {
    Facts facts = tensor(constant.dtype(), Shape::of(constant.shape()));
    facts.constant = std::move(constant);
    return facts;
}

std::string to_string(const Shape& shape) {
    return shape.has_rank() ? cat('[', join(shape.dims()), ']') : "[..]";
}

std::string to_string(const Facts& facts) {
    switch (facts.kind) {
    case Facts::Kind::tensor: return cat(facts.dtype, facts.shape);
    case Facts::Kind::sequence: return cat("sequence of ", facts.dtype);
    default: return "unknown type";
    }
}

} // namespace reweave::ir
