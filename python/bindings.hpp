// What the parts of `reweave._native` share.
#pragma once

#include "support/text.hpp"

#include <reweave/numerics.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace reweave::python {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;

inline nb::str to_str(std::string_view text) {
    return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

inline Numerics numerics_of(const std::string& name) {
    if (const std::optional<Numerics> level = parse_numerics(name))
        return *level;
    fail("numerics is one of exact, rounding, fast and lossy, not ", quote(name));
}

void define_functions(nb::module_& module);
void define_session(nb::module_& module);

} // namespace reweave::python
