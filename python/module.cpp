// `reweave._native`: models, rules and tensors as opaque objects, and the exceptions. The package in reweave/ gives
// the module its Python shape, and `_native.pyi` lists it.
#include "bindings.hpp"

#include "io/io.hpp"
#include "tools/driver/rules.hpp"

namespace reweave::python {
namespace {

using compiler::Rules;

Rules compile(const nb::bytes& source, bool is_path) {
    const std::string text = text_of(source);
    const Unlocked unlocked;
    return is_path ? driver::load_rules(text) : driver::read_rules(text, driver::text_path);
}

ir::Model load(const nb::bytes& source, bool is_path) {
    const std::string_view text(source.c_str(), source.size()); // immutable, and held by the caller
    const Unlocked unlocked;
    return is_path ? io::load(std::string(text)) : io::load_bytes(std::as_bytes(std::span(text)));
}

nb::bytes serialize(const ir::Model& model) {
    std::string bytes;
    {
        const Unlocked unlocked;
        bytes = io::save_bytes(model);
    }
    return nb::bytes(bytes.data(), bytes.size());
}

nb::dict input_types(const ir::Model& model) {
    nb::dict types;
    for (const ir::ValueId input : model.graph.inputs())
        types[to_str(model.graph[input].name)] = static_cast<int>(model.graph[input].facts.dtype);
    return types;
}

Tensor copy_tensor(int code, Tensor::Dims shape, const nb::bytes& bytes) {
    return Tensor::copy(static_cast<DType>(code), std::move(shape),
                        {static_cast<const std::byte*>(bytes.data()), bytes.size()});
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
    nb::class_<ir::Model>(module, "Model").def("serialize", serialize).def("input_types", input_types);
    nb::class_<Tensor>(module, "Tensor").def_static("copy", copy_tensor);
    module.def("compile", compile).def("load", load);
    define_commands(module);
    define_functions(module);
    define_session(module);
}

} // namespace
} // namespace reweave::python

NB_MODULE(_native, module) { // NOLINT(performance-unnecessary-value-param)
    reweave::python::define(module);
}
