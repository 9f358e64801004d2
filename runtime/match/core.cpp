#include "match/core.hpp"

#include "ops/traits.hpp"

#include <algorithm>
#include <array>

namespace reweave::core {
namespace {

bool in_class(ir::Op op, OpClass op_class) {
    const ops::Traits& traits = ops::traits(op);
    switch (op_class) {
    case OpClass::any: return true;
    case OpClass::elementwise: return traits.elementwise;
    case OpClass::unary: return traits.unary;
    case OpClass::layout: return traits.layout;
    case OpClass::reduce: return traits.reduce;
    case OpClass::one_to_one: return traits.mapping == ops::Mapping::one_to_one;
    case OpClass::one_to_many: return traits.mapping == ops::Mapping::one_to_many;
    case OpClass::many_to_many: return traits.mapping == ops::Mapping::many_to_many;
    }
    return false;
}

} // namespace

std::span<const Builtin> builtins() {
#define REWEAVE_ROW(enumerator, spelling, signatures, in_laws)                                                         \
    Builtin{Fn::enumerator, #enumerator, spelling, signatures, InLaws::in_laws},
    static constexpr std::array rows{REWEAVE_BUILTINS(REWEAVE_ROW)};
#undef REWEAVE_ROW
    return rows;
}

std::string_view to_string(OpClass op_class) {
    constexpr std::array names{"Any",    "Elementwise", "Unary",     "Layout",
                               "Reduce", "OneToOne",    "OneToMany", "ManyToMany"};
    return names.at(static_cast<std::size_t>(op_class));
}

bool OpSet::contains(ir::Op op) const {
    return std::ranges::find(ops, op) != ops.end() ||
           std::ranges::any_of(classes, [&](OpClass op_class) { return in_class(op, op_class); });
}

std::string to_string(Type type) {
    constexpr std::array names{"unknown", "bool", "int",   "float", "string", "dtype",
                               "tensor",  "op",   "table", "const", "graph"};
    return std::string(type.lists, '[') + names.at(static_cast<std::size_t>(type.base)) + std::string(type.lists, ']');
}

} // namespace reweave::core
