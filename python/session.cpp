// `Session`, on arrays that cross without a copy. A language model has a hundred of them in each
// call, so they are read and made through NumPy's own interface.
#include "bindings.hpp"

#include "api/access.hpp"

#include <reweave/session.hpp>

#include <nanobind/stl/tuple.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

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

/// A session, with what it takes to pass arrays through it.
class ArraySession {
  public:
    /// `dtypes` maps ONNX's numbers to NumPy's types. `convert(name, value)` makes a dense array of one of them.
    ArraySession(Session session, const nb::dict& dtypes, nb::callable convert)
        : session(std::move(session)), convert_(std::move(convert)) {
        for (const auto [code, dtype] : dtypes) {
            dtypes_[nb::cast<int>(code)] = nb::borrow(dtype);
            codes_[reinterpret_cast<PyArray_Descr*>(dtype.ptr())->type_num] = static_cast<DType>(nb::cast<int>(code));
        }
        for (const Port& port : this->session.inputs())
            slots_[to_str(port.name)] = &port - this->session.inputs().data();
    }

    nb::list run(const nb::dict& feeds, Profile* profile) {
        std::vector<nb::object> arrays;
        std::vector<Tensor> tensors(session.inputs().size());
        arrays.reserve(feeds.size());
        for (const auto [name, value] : feeds) {
            PyObject* const slot = PyDict_GetItem(slots_.ptr(), name.ptr());
            if (slot == nullptr)
                fail("the model has no input ", nb::repr(name).c_str(), "; its inputs are ",
                     join(session.inputs(), ", ", [](const Port& port) { return quote(port.name); }));
            tensors[PyLong_AsSize_t(slot)] =
                borrow(arrays.emplace_back(is_dense(value) ? nb::borrow(value) : convert_(name, value)));
        }
        {
            Unlocked unlocked;
            tensors = session.run_in_order(tensors, {profile, [&] { unlocked.poll(); }});
        }
        nb::list results;
        for (Tensor& tensor : tensors)
            results.append(share(std::move(tensor)));
        return results;
    }

    Session session;

  private:
    static PyArrayObject* as_array(nb::handle value) { return reinterpret_cast<PyArrayObject*>(value.ptr()); }

    [[nodiscard]] bool is_dense(nb::handle value) const {
        return PyArray_Check(value.ptr()) && PyArray_ISCARRAY_RO(as_array(value)) &&
               codes_.contains(PyArray_TYPE(as_array(value)));
    }

    /// No result refers to an input, so the tensor need not keep the array alive.
    [[nodiscard]] Tensor borrow(nb::handle value) const {
        PyArrayObject* const array = as_array(value);
        const std::span<const npy_intp> shape(PyArray_DIMS(array), PyArray_NDIM(array));
        const std::span<const std::byte> bytes(static_cast<const std::byte*>(PyArray_DATA(array)),
                                               PyArray_NBYTES(array));
        return Tensor::borrow(codes_.at(PyArray_TYPE(array)), {shape.begin(), shape.end()}, bytes, nullptr);
    }

    [[nodiscard]] nb::object share(Tensor tensor) const {
        const auto dtype = dtypes_.find(static_cast<int>(tensor.dtype()));
        if (dtype == dtypes_.end())
            fail<Unsupported>("unsupported output: only tensors of numbers and booleans become arrays");
        static_assert(sizeof(npy_intp) == sizeof(std::int64_t));
        const nb::object array = nb::steal(PyArray_NewFromDescr(
            &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype->second.inc_ref().ptr()),
            static_cast<int>(tensor.rank()), reinterpret_cast<const npy_intp*>(tensor.shape().data()), nullptr,
            tensor.mutable_bytes().data(), NPY_ARRAY_CARRAY, nullptr));
        if (!array.is_valid())
            throw nb::python_error();
        auto held = std::make_unique<Tensor>(std::move(tensor));
        nb::capsule owner(held.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
        std::ignore = held.release();
        if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0)
            throw nb::python_error();
        return array;
    }

    nb::callable convert_;
    nb::dict slots_;
    std::unordered_map<int, nb::object> dtypes_;
    std::unordered_map<int, DType> codes_;
};

ArraySession open_for_arrays(ir::Model& model, int threads, const std::string& fusion, const std::string& numerics,
                             const nb::dict& dtypes, nb::callable convert) {
    if (PyArray_API == nullptr && _import_array() != 0)
        throw nb::python_error();
    const auto open = [&] {
        const Unlocked unlocked;
        return open_session(model, threads, fusion, numerics);
    };
    return {open(), dtypes, std::move(convert)};
}

auto profile(ArraySession& self, const nb::dict& feeds) {
    Profile found;
    self.run(feeds, &found);
    std::vector<std::tuple<std::vector<std::string>, std::string, double, double, double>> kernels;
    kernels.reserve(found.kernels.size());
    for (const Profile::Kernel& kernel : found.kernels)
        kernels.emplace_back(kernel.operators, kernel.method, kernel.flops, kernel.bytes, kernel.milliseconds);
    return kernels;
}

auto statistics(const ArraySession& self) {
    const Statistics found = self.session.statistics();
    return std::tuple(found.compilations, found.compile_milliseconds, found.weight_bytes);
}

} // namespace

void define_session(nb::module_& module) {
    nb::class_<ArraySession>(module, "Session")
        .def("inputs", [](const ArraySession& self) { return describe(self.session.inputs()); })
        .def("outputs", [](const ArraySession& self) { return describe(self.session.outputs()); })
        .def("run", [](ArraySession& self, const nb::dict& feeds) { return self.run(feeds, nullptr); })
        .def("profile", profile)
        .def("statistics", statistics, Released());
    module.def("open_session", open_for_arrays);
}

} // namespace reweave::python
