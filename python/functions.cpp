// Python functions that stand for a rule file's `extern fn`s. Values cross as plain data, which reweave/_functions.py
// turns into arrays and back.
#include "bindings.hpp"

#include "compiler/compiler.hpp"

#include <reweave/detail/generated.hpp>

#include <nanobind/stl/tuple.h>

namespace reweave::python {
namespace {

using Base = core::Type::Base;
using detail::Term;

nb::object to_python(const Binding& value, core::Type type) {
    if (!value)
        return nb::none();
    if (type.lists > 0) {
        nb::list items;
        for (const Binding& item : value.as<std::vector<Binding>>())
            items.append(to_python(item, {type.base, type.lists - 1}));
        return items;
    }
    switch (type.base) {
    case Base::boolean: return nb::cast(value.as<bool>());
    case Base::integer: return nb::cast(value.as<std::int64_t>());
    case Base::real: return nb::cast(value.as<double>());
    case Base::dtype: return nb::cast(static_cast<int>(value.as<DType>()));
    case Base::constant: {
        const auto tensor = value.as<Tensor>();
        return nb::make_tuple(static_cast<int>(tensor.dtype()),
                              std::vector(tensor.shape().begin(), tensor.shape().end()),
                              nb::bytes(tensor.bytes().data(), tensor.bytes().size()));
    }
    case Base::tensor: {
        const auto tensor = value.as<Value>();
        std::optional<std::vector<std::int64_t>> sizes;
        if (const auto shape = tensor.shape()) {
            sizes.emplace();
            for (const Dimension& dimension : *shape)
                sizes->push_back(dimension.size.value_or(-1));
        }
        return nb::make_tuple(to_str(tensor.name()), static_cast<int>(tensor.dtype()), sizes);
    }
    default: return to_str(value.as<std::string>());
    }
}

Term from_python(const detail::Scope& scope, nb::handle value, core::Type type) {
    if (value.is_none())
        return {};
    if (type.lists > 0) {
        Term::List items;
        for (const nb::handle item : value)
            items.push_back(from_python(scope, item, {type.base, type.lists - 1}));
        return Term::list(std::move(items));
    }
    switch (type.base) {
    case Base::boolean: return Term::boolean(nb::cast<bool>(value));
    case Base::integer: return Term::integer(nb::cast<std::int64_t>(value));
    case Base::real: return Term::real(nb::cast<double>(value));
    case Base::dtype: return Term::dtype(static_cast<DType>(nb::cast<int>(value)));
    case Base::constant:
    case Base::tensor: {
        const auto [code, shape, bytes] = nb::cast<std::tuple<int, std::vector<std::int64_t>, nb::bytes>>(value);
        const std::span data(static_cast<const std::byte*>(bytes.data()), bytes.size());
        return detail::to_term(scope, Tensor::copy(static_cast<DType>(code), {shape.begin(), shape.end()}, data));
    }
    default: return Term::string(nb::cast<std::string>(value));
    }
}

auto signatures(const compiler::Rules& rules) {
    std::vector<std::tuple<std::string, std::vector<std::string>, std::string>> found;
    for (const core::Extern& declared : rules.compiled.program.externs) {
        std::vector<std::string> types;
        types.reserve(declared.arguments.size());
        for (const core::Parameter& argument : declared.arguments)
            types.push_back(to_string(argument.type));
        found.emplace_back(declared.name, types, to_string(declared.result));
    }
    return found;
}

/// The rules are copied without the GIL, so they only borrow `function`. Their Python object keeps it alive.
void define(compiler::Rules& rules, std::size_t index, nb::handle function) {
    const core::Extern& declared = rules.compiled.program.externs.at(index);
    rules.compiled.code.externs.resize(rules.compiled.program.externs.size());
    rules.compiled.code.externs[index] = [declared, function](detail::Scope& scope, std::span<const Term> terms) {
        const Locked held;
        nb::list arguments;
        for (std::size_t i = 0; i < terms.size(); ++i)
            arguments.append(to_python(detail::to_binding(scope, terms[i]), declared.arguments[i].type));
        return from_python(scope, or_wait_for_exit([&] { return function(arguments); }), declared.result);
    };
}

} // namespace

void define_functions(nb::module_& module) {
    module.def("signatures", signatures).def("define", define, nb::keep_alive<1, 3>());
}

} // namespace reweave::python
