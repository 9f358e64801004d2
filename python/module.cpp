// `reweave._native`: the command's own functions behind plain arguments. The package in reweave/
// gives them their Python shape, and `_native.pyi` lists them. Each lets go of the GIL for its work.
#include "api/access.hpp"
#include "matches.hpp"
#include "io/io.hpp"
#include "optimization.hpp"
#include "picture.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"

#include <reweave/session.hpp>

#include <algorithm>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace reweave::python {
namespace {

using Strings = std::vector<std::string>;
using Released = nb::call_guard<nb::gil_scoped_release>;

/// Paths need not be UTF-8, so they cross as bytes.
std::string text_of(const nb::bytes& bytes) {
    return {bytes.c_str(), bytes.size()};
}

nb::str to_str(std::string_view text) {
    return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

Numerics numerics_of(const std::string& name) {
    if (const std::optional<Numerics> level = parse_numerics(name))
        return *level;
    fail("numerics is one of exact, rounding, fast and lossy, not ", quote(name));
}

struct Rules {
    matching::Compiled compiled;
    std::string warnings;
};

Rules compile(const nb::bytes& source, bool is_path) {
    const std::string text = text_of(source);
    const nb::gil_scoped_release released;
    Rules rules;
    rules.compiled =
        cli::compile_rules(is_path ? cli::read_rules(text) : text, is_path ? text : "<rules>", false, rules.warnings);
    return rules;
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

std::string optimize(ir::Model& model, const std::vector<const Rules*>& rules, bool no_std, const Strings& only,
                     const Strings& skip, const std::string& numerics, int opset, const Strings& shapes,
                     const Strings& dims, const Strings& parameters, bool check, const std::string& inputs,
                     nb::handle trace) {
    cli::OptimizeRequest request{shapes, dims, inputs, {}, opset, no_std, check};
    request.options = {numerics_of(numerics), only, skip, cli::parse_parameters(parameters)};
    if (!trace.is_none()) {
        request.options.trace = [trace](std::string_view line) {
            const nb::gil_scoped_acquire held;
            trace(to_str(line));
        };
    }
    const nb::gil_scoped_release released;
    return to_json(cli::optimize_model(model, compiled(rules), request)).dump();
}

std::string match(ir::Model& model, const Rules& rules, const std::string& pattern, const std::string& why,
                  bool after_std, const std::string& numerics, const Strings& parameters) {
    const Options options{.numerics = numerics_of(numerics), .parameters = cli::parse_parameters(parameters)};
    return to_json(cli::match_model(model, rules.compiled, {pattern, why, options, after_std})).dump();
}

void view(const ir::Model& model, const nb::bytes& output, const std::string& title, const ir::Model* against,
          const std::vector<const Rules*>& rules, bool plan, const std::string& numerics, const Strings& shapes,
          const Strings& dims, const Strings& parameters) {
    const std::string path = text_of(output);
    const nb::gil_scoped_release released;
    cli::write_picture(model,
                       {title,
                        shapes,
                        dims,
                        compiled(rules),
                        {.numerics = numerics_of(numerics), .parameters = cli::parse_parameters(parameters)},
                        against != nullptr ? std::optional(*against) : std::nullopt,
                        plan},
                       path);
}

Session open_session(ir::Model& model, int threads, const std::string& fusion, const std::string& numerics) {
    const std::optional<Fusion> scheme = parse_fusion(fusion);
    if (!scheme)
        fail("fusion is one of none, classic and full, not ", quote(fusion));
    return Session(detail::Access::model(std::move(model)), {threads, *scheme, numerics_of(numerics)});
}

nb::list describe(const std::vector<Port>& ports) {
    nb::list described;
    for (const Port& port : ports)
        described.append(nb::make_tuple(to_str(port.name), static_cast<int>(port.dtype), port.shape, port.optional));
    return described;
}

// Arrays cross as their bytes, beside ONNX's number for the type, since DLPack lacks some of ONNX's types.
using Memory = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Feed = std::tuple<std::string, int, Tensor::Dims, Memory>;

nb::object share(const Tensor& tensor) {
    auto held = std::make_unique<Tensor>(tensor);
    const nb::capsule owner(held.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
    const std::span<std::byte> bytes = held.release()->mutable_bytes();
    return nb::ndarray<nb::numpy, std::uint8_t>(bytes.data(), {bytes.size()}, owner).cast();
}

bool overlap(const Tensor& a, const Tensor& b) {
    const std::less<const std::byte*> before;
    return before(a.bytes().data(), std::to_address(b.bytes().end())) &&
           before(b.bytes().data(), std::to_address(a.bytes().end()));
}

/// Arrays are writable, so a result that is another one, or a part of one, gets memory of its own.
void separate(std::vector<Tensor>& results) {
    for (auto result = results.begin(); result != results.end(); ++result) {
        if (!*result || !is_plain(result->dtype()))
            fail<Unsupported>("unsupported output: only tensors of numbers and booleans become arrays");
        if (std::any_of(results.begin(), result, [&](const Tensor& earlier) { return overlap(earlier, *result); }))
            *result = Tensor::copy(result->dtype(), result->shape(), result->bytes());
    }
}

nb::list run(Session& session, const std::vector<Feed>& feeds) {
    Session::Feeds tensors;
    for (const auto& [name, type, shape, memory] : feeds)
        tensors[name] =
            Tensor::borrow(static_cast<DType>(type), shape, std::as_bytes(std::span(memory.data(), memory.size())),
                           std::make_shared<const Memory>(memory));
    std::vector<Tensor> results;
    {
        const nb::gil_scoped_release released;
        results = session.run(tensors);
        separate(results);
    }
    nb::list arrays;
    for (const Tensor& result : results)
        arrays.append(nb::make_tuple(static_cast<int>(result.dtype()), result.shape(), share(result)));
    return arrays;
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
    nb::class_<Session>(module, "Session")
        .def("inputs", [](const Session& session) { return describe(session.inputs()); })
        .def("outputs", [](const Session& session) { return describe(session.outputs()); })
        .def("run", run);
    const nb::arg any;
    module.def("compile", compile).def("load", load).def("match", match, Released());
    module.def("optimize", optimize, any, any, any, any, any, any, any, any, any, any, any, any, nb::arg().none());
    module.def("view", view, any, any, any, nb::arg().none(), any, any, any, any, any, any);
    module.def("open_session", open_session, Released());
}

} // namespace
} // namespace reweave::python

NB_MODULE(_native, module) { // NOLINT(performance-unnecessary-value-param)
    reweave::python::define(module);
}
