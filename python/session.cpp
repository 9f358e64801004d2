// `Session`, on arrays that cross without a copy.
#include "bindings.hpp"

#include "api/access.hpp"

#include <reweave/session.hpp>

#include <algorithm>
#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

namespace reweave::python {
namespace {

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

} // namespace

void define_session(nb::module_& module) {
    nb::class_<Session>(module, "Session")
        .def("inputs", [](const Session& session) { return describe(session.inputs()); })
        .def("outputs", [](const Session& session) { return describe(session.outputs()); })
        .def("run", run);
    module.def("open_session", open_session, Released());
}

} // namespace reweave::python
