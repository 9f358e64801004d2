// A function's keyword arguments, read by name into the fields of a driver's request.
#pragma once

#include "bindings.hpp"

#include "tools/compare/gates.hpp"
#include "tools/shapes/request.hpp"

#include <reweave/tools.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

namespace reweave::python {

/// A keyword that is missing or `None` leaves its field alone. One of the wrong type raises a `TypeError` that names
/// it. reweave/_arguments.py has already given sizes, parameters, paths and samples their plain forms.
class Flags {
  public:
    explicit Flags(nb::dict given) : given_(std::move(given)) {}

    nb::object operator[](const char* name) const { return given_.contains(name) ? given_[name] : nb::none(); }

    template <class T> void read(const char* name, T& field, const char* kind) const {
        if (const nb::object value = (*this)[name]; !value.is_none() && !nb::try_cast(value, field))
            refuse(name, kind);
    }
    void read(const char* name, bool& field) const { field = bool(nb::bool_((*this)[name])); }
    void read(const char* name, int& field) const { read(name, field, "a whole number of 32 bits"); }
    void read(const char* name, std::optional<double>& field) const { read(name, field, "a number"); }
    void read(const char* name, std::vector<std::string>& field) const { read(name, field, "a list of names"); }

    /// A path need not be UTF-8, so it crosses as bytes.
    void read(const char* name, std::string& field) const {
        if (const nb::object value = (*this)[name]; nb::isinstance<nb::bytes>(value))
            field = text_of(nb::borrow<nb::bytes>(value));
        else
            read(name, field, "a str");
    }
    void read(const char* name, tools::Samples& field) const {
        if (nb::isinstance<nb::bytes>((*this)[name]))
            read(name, field.folder);
        else
            read(name, field.held, "a folder, or arrays by the names of inputs");
    }

    template <class T> [[nodiscard]] T get(const char* name) const {
        T value{};
        read(name, value);
        return value;
    }

    [[nodiscard]] std::optional<std::string> output() const {
        return (*this)["output"].is_none() ? std::nullopt : std::optional(get<std::string>("output"));
    }

    [[nodiscard]] Options options() const {
        Options options;
        if (!(*this)["numerics"].is_none())
            options.numerics = numerics_of(get<std::string>("numerics"));
        read("only", options.only);
        read("skip", options.skip);
        read("param", options.parameters, "a dict from names to values");
        return options;
    }

    [[nodiscard]] shapes::Request shapes() const {
        shapes::Request request;
        read("shape", request.sizes.shapes, "a dict from the names of inputs to sizes");
        read("dim", request.sizes.dims, "a dict from the names of dimensions to sizes");
        read("freeze_defaults", request.freeze_defaults);
        read("distinct_dims", request.distinct_dims);
        return request;
    }

    [[nodiscard]] comparing::Gates gates() const {
        comparing::Gates gates;
        read("forbid", gates.forbid);
        read("rtol", gates.rtol);
        read("atol", gates.atol);
        read("min_cosine", gates.min_cosine);
        return gates;
    }

  private:
    [[noreturn]] void refuse(const char* name, const char* kind) const {
        throw nb::type_error(nb::str("{} is {}, not {!r:.80}").format(name, kind, (*this)[name]).c_str());
    }

    nb::dict given_;
};

} // namespace reweave::python
