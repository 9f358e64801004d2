#include "compiler/check/types.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace reweave::compiler {

using core::Term;

TypeSet element_set(std::string_view name) {
    if (const std::optional<DType> dtype = parse_dtype(name))
        return schema::type_bit(*dtype);
    TypeSet set = 0;
    for (unsigned number = 0; number < 64; ++number) {
        const auto dtype = static_cast<DType>(number);
        if (name == "float" ? is_float(dtype) : is_integer(dtype))
            set |= schema::type_bit(dtype);
    }
    return set;
}

TypeSet element_set(const schema::Parameter& parameter) {
    return parameter.non_tensor || parameter.types == 0 ? all_elements : parameter.types;
}

std::string element_name(TypeSet set) {
    if (std::has_single_bit(set))
        return to_string(static_cast<DType>(std::countr_zero(set)));
    return set == element_set("float") ? "float" : set == element_set("int") ? "int" : "";
}

std::string describe_elements(TypeSet set) {
    std::vector<std::string> names;
    for (const char* family : {"float", "int"})
        if ((set & element_set(family)) == element_set(family)) {
            names.emplace_back(family);
            set &= ~element_set(family);
        }
    // The exotic types would only lengthen a list that has common ones.
    if (const TypeSet common = element_set("float") | element_set("int") | element_set("bool");
        !names.empty() || (set & common) != 0)
        set &= common;
    for (; set != 0; set &= set - 1)
        names.push_back(to_string(static_cast<DType>(std::countr_zero(set))));
    return join(names, " or ");
}

bool StaticType::makes_constant() const {
    return lists <= 1 && (base == Base::integer || base == Base::real || base == Base::unknown || is(Base::boolean));
}

StaticType StaticType::item() const {
    StaticType out = *this;
    out.lists -= lists > 0 ? 1 : 0;
    if (out.lists == 0)
        out.members.clear();
    return out;
}

StaticType StaticType::list() const {
    StaticType out = *this;
    ++out.lists;
    return out;
}

StaticType type_of(const Term& literal) {
    switch (literal.kind()) {
    case Term::Kind::boolean: return Base::boolean;
    case Term::Kind::integer: return Base::integer;
    case Term::Kind::real: return Base::real;
    case Term::Kind::string: return Base::string;
    case Term::Kind::dtype: return Base::dtype;
    case Term::Kind::op: return Base::op;
    case Term::Kind::list: {
        StaticType item;
        for (const Term& one : literal.as_list())
            item = common_type(item, type_of(one)).value_or(item);
        return item.list();
    }
    default: return {};
    }
}

bool fits(const StaticType& actual, core::Type expected) {
    if (actual.base == Base::unknown && actual.lists <= expected.lists)
        return true;
    if (expected.base == Base::unknown)
        return actual.lists >= expected.lists;
    return actual.lists == expected.lists &&
           (actual.base == StaticType(expected).base || (actual.base == Base::integer && expected.base == Base::real) ||
            (actual.base == Base::real && actual.whole && expected.base == Base::integer));
}

std::optional<StaticType> common_type(const StaticType& a, const StaticType& b) {
    if (a.base == Base::unknown && a.lists <= b.lists)
        return b;
    if (b.base == Base::unknown && b.lists <= a.lists)
        return a;
    if (a.lists != b.lists)
        return std::nullopt;
    if (a.base == Base::integer && b.base == Base::real)
        return b;
    if (a.base == Base::real && b.base == Base::integer)
        return a;
    if (a.base != b.base)
        return std::nullopt;
    StaticType out = a;
    out.whole &= b.whole;
    out.elements |= b.elements;
    return out;
}

std::string describe(core::Type type) {
    constexpr std::array nouns{"value",  "bool",     "int",   "float",    "string", "dtype",
                               "tensor", "operator", "table", "constant", "graph"};
    const std::string noun = nouns.at(static_cast<std::size_t>(type.base));
    if (type.lists == 0)
        return cat(type.base == Base::integer || type.base == Base::op ? "an " : "a ", noun);
    if (type.lists > 1)
        return "a list of lists";
    return type.base == Base::unknown ? "a list" : cat("a list of ", noun, 's');
}

ElementClasses::Id ElementClasses::fresh() {
    cells_.push_back({cells_.size(), all_elements});
    return cells_.size() - 1;
}

ElementClasses::Id ElementClasses::root(Id id) const {
    while (cells_[id].parent != id) // a parent is always older
        id = cells_[id].parent;
    return id;
}

void ElementClasses::write(Id id, Cell cell) {
    log_.emplace_back(id, cells_[id]);
    cells_[id] = cell;
}

bool ElementClasses::narrow(Id id, TypeSet set) {
    const TypeSet left = elements(id) & set;
    if (left != 0)
        write(root(id), {root(id), left});
    return left != 0;
}

bool ElementClasses::join(Id a, Id b) {
    const Id older = std::min(root(a), root(b)), newer = std::max(root(a), root(b));
    if (!narrow(older, elements(newer)))
        return false;
    write(newer, {older, elements(older)});
    return true;
}

void ElementClasses::rewind(std::size_t checkpoint) {
    for (; log_.size() > checkpoint; log_.pop_back())
        cells_[log_.back().first] = log_.back().second;
}

} // namespace reweave::compiler
