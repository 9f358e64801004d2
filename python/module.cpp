// `reweave._native`: the drivers of tools/ behind plain arguments. The package in reweave/ gives them
// their Python shape, and `_native.pyi` lists them. Each lets go of the GIL for its work.
#include "bindings.hpp"

#include "io/io.hpp"
#include "tools/driver/json.hpp"
#include "tools/driver/matches.hpp"
#include "tools/driver/optimization.hpp"
#include "tools/driver/picture.hpp"
#include "tools/driver/rules.hpp"
#include "tools/driver/tests.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

namespace reweave::python {
namespace {

using compiler::Rules;
using Strings = std::vector<std::string>;
using Parameters = std::map<std::string, std::string>;

/// Paths need not be UTF-8, so they cross as bytes.
std::string text_of(const nb::bytes& bytes) {
    return {bytes.c_str(), bytes.size()};
}

Rules compile(const nb::bytes& source, bool is_path) {
    const std::string text = text_of(source);
    const nb::gil_scoped_release released;
    return is_path ? driver::load_rules(text) : driver::read_rules(text, "<rules>");
}

std::vector<matching::Compiled> compiled(const std::vector<const Rules*>& sets) {
    std::vector<matching::Compiled> copies;
    copies.reserve(sets.size());
    for (const Rules* rules : sets)
        copies.push_back(rules->compiled);
    return copies;
}

ir::Model load(const nb::bytes& source, bool is_path) {
    const std::string_view text(source.c_str(), source.size()); // immutable, and held by the caller
    const nb::gil_scoped_release released;
    return is_path ? io::load(std::string(text)) : io::load_bytes(std::as_bytes(std::span(text)));
}

void save(const ir::Model& model, const nb::bytes& path) {
    const std::string target = text_of(path);
    const nb::gil_scoped_release released;
    io::save(model, target);
}

nb::bytes serialize(const ir::Model& model) {
    std::string bytes;
    {
        const nb::gil_scoped_release released;
        bytes = io::save_bytes(model);
    }
    return nb::bytes(bytes.data(), bytes.size());
}

void make_shapes(shapes::Request* request, decltype(io::Sizes::shapes) shapes, decltype(io::Sizes::dims) dims,
                 bool freeze_defaults, bool distinct_dims) {
    new (request) shapes::Request{{std::move(shapes), std::move(dims)}, freeze_defaults, distinct_dims};
}

std::string optimize(ir::Model& model, const std::vector<const Rules*>& rules, bool no_std, const Strings& only,
                     const Strings& skip, const std::string& numerics, int opset, const shapes::Request& shapes,
                     const Parameters& parameters, bool check, const std::string& inputs, const std::string& target,
                     bool inline_functions, nb::handle trace) {
    driver::OptimizeRequest request{shapes, inputs, {}, opset, no_std, check};
    request.options = {numerics_of(numerics), only, skip, parameters};
    request.target = target;
    request.inline_functions = inline_functions;
    if (!trace.is_none()) {
        request.options.trace = [trace](std::string_view line) {
            const nb::gil_scoped_acquire held;
            trace(to_str(line));
        };
    }
    const nb::gil_scoped_release released;
    return driver::json_text(to_json(optimize_model(model, compiled(rules), request)));
}

std::string match(ir::Model& model, const Rules& rules, const std::string& pattern, const std::string& why,
                  bool after_std, const std::string& numerics, const Parameters& parameters) {
    const Options options{.numerics = numerics_of(numerics), .parameters = parameters};
    return driver::json_text(to_json(driver::match_model(model, rules.compiled, {pattern, why, options, after_std})));
}

void declare(ir::Model& model, const std::vector<const Rules*>& rules) {
    driver::declare_externs(model, compiled(rules));
}

std::string test(const Rules& rules, const Parameters& parameters) {
    return driver::json_text(to_json(driver::run_tests(rules.compiled, {.parameters = parameters})));
}

void view(const ir::Model& model, const nb::bytes& output, const std::string& title, const ir::Model* against,
          const std::vector<const Rules*>& rules, bool plan, const std::string& numerics, const shapes::Request& shapes,
          const Parameters& parameters) {
    const std::string path = text_of(output);
    const nb::gil_scoped_release released;
    driver::write_picture(model,
                          {title,
                           shapes,
                           compiled(rules),
                           {.numerics = numerics_of(numerics), .parameters = parameters},
                           against != nullptr ? std::optional(*against) : std::nullopt,
                           plan},
                          path);
}

/// A message may quote a rule file that is not UTF-8, on which `nb::exception` would fail.
template <class Kind>
nb::handle define_exception(nb::module_& module, const char* name, const char* doc, nb::handle base) {
    PyObject* type = PyErr_NewExceptionWithDoc(cat("reweave.", name).c_str(), doc, base.ptr(), nullptr);
    module.attr(name) = nb::steal(type);
    nb::register_exception_translator(
        [](const std::exception_ptr& thrown, void* raised) {
            try {
                std::rethrow_exception(thrown);
            } catch (const Kind& error) {
                PyErr_SetObject(static_cast<PyObject*>(raised), to_str(error.what()).ptr());
            }
        },
        type);
    return type;
}

void define(nb::module_& module) {
    // The last translator is tried first, so the base comes before the others.
    const nb::handle error = define_exception<Error>(module, "Error", "The input is at fault.", PyExc_Exception);
    define_exception<CompileError>(module, "CompileError", "Rules have errors, each shown with its line.", error);
    define_exception<Unsupported>(module, "Unsupported", "The input is valid, but has no implementation.", error);
    define_exception<InternalError>(module, "InternalError", "A bug in Reweave itself.", error);
    module.attr("version") = REWEAVE_VERSION;

    nb::class_<Rules>(module, "Rules").def_prop_ro("warnings", [](const Rules& rules) {
        return to_str(rules.warnings);
    });
    nb::class_<ir::Model>(module, "Model").def("save", save).def("serialize", serialize);
    nb::class_<shapes::Request>(module, "Shapes").def("__init__", make_shapes);
    const nb::arg any;
    module.def("compile", compile).def("load", load).def("match", match, Released());
    module.def("optimize", optimize, any, any, any, any, any, any, any, any, any, any, any, any, any, nb::arg().none());
    module.def("view", view, any, any, any, nb::arg().none(), any, any, any, any, any);
    module.def("declare", declare, Released()).def("test", test, Released());
    define_functions(module);
    define_session(module);
}

} // namespace
} // namespace reweave::python

NB_MODULE(_native, module) { // NOLINT(performance-unnecessary-value-param)
    reweave::python::define(module);
}
