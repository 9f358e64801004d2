#include "io/strings.hpp"

#include "io/wire.hpp"

#include <reweave/error.hpp>

namespace reweave::io {

std::vector<std::string> strings_of(const Tensor& tensor) {
    onnx::TensorProto proto;
    parse(tensor.bytes(), proto);
    if (std::cmp_not_equal(proto.string_data_size(), tensor.size()))
        throw Error("a tensor of strings does not have one for each element");
    return {proto.string_data().begin(), proto.string_data().end()};
}

Tensor string_tensor(Tensor::Dims shape, std::span<const std::string> strings) {
    onnx::TensorProto proto;
    proto.mutable_string_data()->Assign(strings.begin(), strings.end());
    const auto bytes = std::make_shared<const std::string>(proto.SerializeAsString());
    return Tensor::borrow(DType::string, std::move(shape), std::as_bytes(std::span(*bytes)), bytes);
}

} // namespace reweave::io
