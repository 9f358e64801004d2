#include "io/proto.hpp"

#include "io/io.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

namespace reweave::io {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used as it is");

/// In the order of `ir::AttributeKind`.
constexpr std::array attribute_types{AttributeProto::INT,     AttributeProto::FLOAT, AttributeProto::STRING,
                                     AttributeProto::TENSOR,  AttributeProto::INTS,  AttributeProto::FLOATS,
                                     AttributeProto::STRINGS, AttributeProto::GRAPH};

std::size_t bits_of(int type) {
    switch (type) {
    case TensorProto::COMPLEX128: return 128;
    case TensorProto::COMPLEX64: return 64;
    case TensorProto::UINT4:
    case TensorProto::INT4:
    case TensorProto::FLOAT4E2M1: return 4;
    case TensorProto::UINT2:
    case TensorProto::INT2: return 2;
    default: return 8 * std::max<std::size_t>(size_of(static_cast<DType>(type)), 1);
    }
}

/// The low `width` bytes of each number in a typed field.
template <class T> std::string pack(const google::protobuf::RepeatedField<T>& field, std::size_t width) {
    const auto* source = reinterpret_cast<const char*>(field.data());
    const auto count = static_cast<std::size_t>(field.size());
    if (width == sizeof(T) && count > 0)
        return {source, count * width};
    std::string bytes;
    for (std::size_t i = 0; i < count; ++i)
        bytes.append(source + i * sizeof(T), width);
    return bytes;
}

std::string typed_data(const TensorProto& proto) {
    switch (proto.data_type()) {
    case TensorProto::FLOAT:
    case TensorProto::COMPLEX64: return pack(proto.float_data(), 4);
    case TensorProto::DOUBLE:
    case TensorProto::COMPLEX128: return pack(proto.double_data(), 8);
    case TensorProto::INT64: return pack(proto.int64_data(), 8);
    case TensorProto::UINT32: return pack(proto.uint64_data(), 4);
    case TensorProto::UINT64: return pack(proto.uint64_data(), 8);
    default: return pack(proto.int32_data(), (bits_of(proto.data_type()) + 7) / 8);
    }
}

MappedFile own(std::string bytes) {
    const auto owner = std::make_shared<const std::string>(std::move(bytes));
    return {std::as_bytes(std::span(*owner)), owner};
}

std::size_t parse_size(const onnx::StringStringEntryProto& entry) {
    const std::string& text = entry.value();
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc() || end != text.data() + text.size())
        fail("the ", entry.key(), " of its external data is ", quote(text), ", not a number of bytes");
    return size;
}

Tensor decode(TensorProto& proto, DataFiles& files, const MappedFile* raw) {
    if (proto.data_type() == TensorProto::UNDEFINED || !TensorProto::DataType_IsValid(proto.data_type()))
        fail("its element type, ", proto.data_type(), ", is not one of ONNX's");
    const auto type = static_cast<DType>(proto.data_type());
    const Tensor::Dims shape(proto.dims().begin(), proto.dims().end());
    const std::size_t count = element_count(shape);
    const auto check = [&](std::size_t found, std::size_t expected, std::string_view unit) {
        if (found != expected)
            fail("its data disagree with its shape: ", type, list_text(shape), " takes ", expected, unit,
                 ", but it has ", found);
    };
    if (type == DType::string) {
        check(proto.string_data_size(), count, " strings");
        TensorProto strings;
        strings.mutable_string_data()->Swap(proto.mutable_string_data());
        return adopt(type, shape, own(strings.SerializeAsString()));
    }
    const std::size_t size = (count * bits_of(proto.data_type()) + 7) / 8;
    if (proto.data_location() == TensorProto::EXTERNAL) {
        std::string location;
        std::size_t offset = 0;
        for (const auto& entry : proto.external_data()) {
            if (entry.key() == "location")
                location = entry.value();
            else if (entry.key() == "offset")
                offset = parse_size(entry);
            else if (entry.key() == "length")
                check(parse_size(entry), size, " bytes");
        }
        return files.read(type, shape, location, offset, size);
    }
    MappedFile data = raw != nullptr ? *raw : MappedFile{};
    if (data.bytes.empty())
        data = own(proto.raw_data().empty() ? typed_data(proto) : std::move(*proto.mutable_raw_data()));
    check(data.bytes.size(), size, " bytes");
    return adopt(type, shape, data);
}

bool is_external(const TensorProto& tensor) {
    return tensor.data_location() == TensorProto::EXTERNAL;
}

struct AttributeWriter {
    AttributeProto& proto;

    void operator()(std::int64_t value) const { proto.set_i(value); }
    void operator()(float value) const { proto.set_f(value); }
    void operator()(const std::string& value) const { proto.set_s(value); }
    void operator()(const Tensor& value) const { write_tensor(value, *proto.mutable_t()); }
    void operator()(const ir::Ints& values) const { proto.mutable_ints()->Assign(values.begin(), values.end()); }
    void operator()(const ir::Floats& values) const { proto.mutable_floats()->Assign(values.begin(), values.end()); }
    void operator()(const ir::Strings& values) const {
        for (const std::string& value : values)
            proto.add_strings(value);
    }
    void operator()(const ir::AttributeReference& reference) const {
        proto.set_ref_attr_name(reference.name);
        if (reference.kind != ir::AttributeKind::other)
            proto.set_type(attribute_types[static_cast<std::size_t>(reference.kind)]);
    }
    void operator()(const ir::OpaqueAttribute& value) const {
        if (!proto.ParseFromString(value.bytes))
            fail<InternalError>("an attribute was not kept as it was read");
    }
};

} // namespace

ir::Extra to_extra(const google::protobuf::MessageLite& message) {
    return message.ByteSizeLong() == 0 ? nullptr : std::make_shared<const std::string>(message.SerializeAsString());
}

void from_extra(const ir::Extra& extra, google::protobuf::MessageLite& message) {
    message.Clear();
    if (extra && !message.ParseFromString(*extra))
        fail<InternalError>("a ", message.GetTypeName(), " was not kept as it was read");
}

Tensor take_tensor(TensorProto& proto, DataFiles& files, const MappedFile* raw) {
    Tensor tensor;
    try {
        tensor = decode(proto, files, raw);
    } catch (const Error& error) {
        fail(proto.name().empty() ? "a tensor" : "tensor " + quote(proto.name()), ": ", error.what());
    }
    TensorProto rest;
    if (proto.has_doc_string())
        rest.set_doc_string(proto.doc_string());
    rest.mutable_metadata_props()->Swap(proto.mutable_metadata_props());
    proto = std::move(rest);
    return tensor;
}

void describe_tensor(const Tensor& tensor, TensorProto& proto) {
    proto.set_data_type(static_cast<int>(tensor.dtype()));
    proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
}

void write_tensor(const Tensor& tensor, TensorProto& proto) {
    describe_tensor(tensor, proto);
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
    if (tensor.dtype() != DType::string)
        proto.set_raw_data(bytes);
    else if (!proto.MergeFromString(bytes))
        fail<InternalError>("a tensor of strings was not kept as it was read");
}

Tensor take_sparse(onnx::SparseTensorProto& proto, DataFiles& files) {
    const std::string name = cat("the sparse tensor ", quote(proto.values().name()));
    const Tensor::Dims shape(proto.dims().begin(), proto.dims().end());
    const Tensor values = take_tensor(*proto.mutable_values(), files);
    const std::size_t width = size_of(values.dtype());
    if (width == 0)
        fail<Unsupported>("unsupported element type ", values.dtype(), " of ", name);
    if (element_count(shape) * width > std::size_t{1} << 34U)
        fail<Unsupported>("unsupported size of ", name, ": ", list_text(shape), " would take over 16 GB when dense");
    Tensor dense = Tensor::zeros(values.dtype(), shape);
    if (values.size() == 0)
        return dense;
    // Each index is a flat position, or a row of coordinates.
    const Tensor indices = take_tensor(*proto.mutable_indices(), files);
    const Tensor::Dims limits = indices.rank() == 2 ? shape : Tensor::Dims{static_cast<std::int64_t>(dense.size())};
    if (!is_integer(indices.dtype()) || indices.size() != values.size() * limits.size())
        fail(name, " has ", values.size(), " values, but its indices are ", indices.dtype(),
             list_text(indices.shape()));
    for (std::size_t i = 0; i < values.size(); ++i) {
        std::int64_t position = 0;
        for (std::size_t axis = 0; axis < limits.size(); ++axis) {
            const std::int64_t index = indices.int_at(i * limits.size() + axis);
            if (index < 0 || index >= limits[axis])
                fail(name, " has the index ", index, ", outside its shape ", list_text(shape));
            position = position * limits[axis] + index;
        }
        std::memcpy(&dense.mutable_bytes()[position * width], &values.bytes()[i * width], width);
    }
    return dense;
}

void write_sparse(const Tensor& tensor, onnx::SparseTensorProto& proto) {
    const std::size_t width = size_of(tensor.dtype());
    ir::Ints positions;
    std::vector<std::byte> values;
    for (std::size_t i = 0; i < tensor.size(); ++i) {
        const std::span<const std::byte> element = tensor.bytes().subspan(i * width, width);
        if (std::ranges::any_of(element, [](std::byte part) { return part != std::byte{0}; })) {
            positions.push_back(static_cast<std::int64_t>(i));
            values.insert(values.end(), element.begin(), element.end());
        }
    }
    proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
    write_tensor(Tensor::copy(tensor.dtype(), {std::ssize(positions)}, values), *proto.mutable_values());
    write_tensor(Tensor::list(positions), *proto.mutable_indices());
}

ir::Attribute take_attribute(AttributeProto& proto, DataFiles& files) {
    if (!proto.ref_attr_name().empty()) {
        const auto kind = std::ranges::find(attribute_types, proto.type()) - attribute_types.begin();
        return ir::AttributeReference{proto.ref_attr_name(), static_cast<ir::AttributeKind>(kind)};
    }
    switch (proto.type()) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return proto.f();
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::TENSOR: return take_tensor(*proto.mutable_t(), files);
    case AttributeProto::INTS: return ir::Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS: return ir::Floats(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS: return ir::Strings(proto.strings().begin(), proto.strings().end());
    case AttributeProto::UNDEFINED: fail("attribute ", quote(proto.name()), " has no type");
    // The names that these read could not be followed.
    case AttributeProto::GRAPHS: fail<Unsupported>("unsupported list of graphs in attribute ", quote(proto.name()));
    default: break;
    }
    if (std::ranges::any_of(proto.tensors(), is_external) || is_external(proto.sparse_tensor().values()) ||
        is_external(proto.sparse_tensor().indices()))
        fail<Unsupported>("unsupported external data in attribute ", quote(proto.name()));
    return ir::OpaqueAttribute{proto.SerializeAsString()};
}

void write_attribute(const std::string& name, const ir::Attribute& attribute, AttributeProto& proto) {
    std::visit(AttributeWriter{proto}, attribute);
    proto.set_name(name);
    if (attribute.index() < static_cast<std::size_t>(ir::AttributeKind::graph))
        proto.set_type(attribute_types[attribute.index()]);
    else if (!proto.has_type()) // a reference; ONNX's operators have only these two other kinds
        proto.set_type(name == "sparse_value" ? AttributeProto::SPARSE_TENSOR : AttributeProto::TYPE_PROTO);
}

void copy_remarks(const AttributeProtos& attributes, AttributeProtos& remarks) {
    for (const AttributeProto& attribute : attributes) {
        if (attribute.has_doc_string()) {
            AttributeProto& remark = *remarks.Add();
            remark.set_name(attribute.name());
            remark.set_doc_string(attribute.doc_string());
        }
    }
}

void restore_remarks(const AttributeProtos& remarks, AttributeProtos& attributes) {
    for (const AttributeProto& remark : remarks)
        for (AttributeProto& attribute : attributes)
            if (attribute.name() == remark.name())
                attribute.set_doc_string(remark.doc_string());
}

std::optional<ir::Dim> declared_dim(const std::string& name) {
    if (name.empty() || name == "?" || name == "*" || name == "-1" || name == "None")
        return std::nullopt;
    return ir::Dim::symbol(name);
}

std::string dim_name(const ir::Dim& dim) {
    return dim.name().value_or("");
}

ir::Facts read_type(const onnx::TypeProto& type, std::uint64_t key, const DimReader& read_dim) {
    ir::Facts facts = ir::Facts::tensor(DType::undefined, ir::Shape::unranked(key));
    const bool is_sequence = type.has_sequence_type();
    const onnx::TypeProto& element = is_sequence ? type.sequence_type().elem_type() : type;
    if (!element.has_tensor_type()) {
        facts.kind = ir::Facts::Kind::other;
        return facts;
    }
    const onnx::TypeProto::Tensor& tensor = element.tensor_type();
    if (!TensorProto::DataType_IsValid(tensor.elem_type()))
        fail("the element type ", tensor.elem_type(), " is not one of ONNX's");
    facts.dtype = static_cast<DType>(tensor.elem_type());
    if (is_sequence) { // one shape for all members would claim that their unknown sizes are equal
        facts.kind = ir::Facts::Kind::sequence;
    } else if (tensor.has_shape()) {
        std::vector<ir::Dim> dims;
        for (const auto& dim : tensor.shape().dim()) {
            const bool is_number = dim.has_dim_value() && dim.dim_value() >= 0;
            const std::optional<ir::Dim> size = is_number ? dim.dim_value() : read_dim(dim.dim_param());
            dims.push_back(size ? *size : ir::Dim::unknown(mix(key, dims.size())));
        }
        facts.shape = std::move(dims);
    }
    return facts;
}

bool write_type(const ir::Facts& facts, onnx::TypeProto& type, const DimWriter& write_dim) {
    if (facts.kind == ir::Facts::Kind::other || facts.dtype == DType::undefined)
        return false;
    const bool is_sequence = facts.kind == ir::Facts::Kind::sequence;
    auto& tensor = *(is_sequence ? type.mutable_sequence_type()->mutable_elem_type() : &type)->mutable_tensor_type();
    tensor.set_elem_type(static_cast<int>(facts.dtype));
    if (is_sequence || !facts.shape.has_rank())
        return true;
    tensor.mutable_shape()->Clear();
    for (const ir::Dim& size : facts.shape.dims()) {
        auto& dim = *tensor.mutable_shape()->add_dim();
        if (size.is_known())
            dim.set_dim_value(size.value());
        else if (const std::string name = write_dim(size); !name.empty())
            dim.set_dim_param(name);
    }
    return true;
}

std::string node_metadata(const ir::Node& node, std::string_view key) {
    onnx::NodeProto rest;
    from_extra(node.extra, rest);
    for (const onnx::StringStringEntryProto& entry : rest.metadata_props())
        if (entry.key() == key)
            return entry.value();
    return {};
}

void note_data_file(onnx::ModelProto& extra, const std::string& model_path, const std::string& data_path) {
    onnx::StringStringEntryProto& entry = *extra.mutable_graph()->add_metadata_props();
    entry.set_key(data_path);
    entry.set_value(model_path);
}

std::string reader_of(const ir::Extra& extra, const std::string& data_path) {
    onnx::ModelProto proto;
    from_extra(extra, proto);
    for (const auto& entry : proto.graph().metadata_props())
        if (entry.key() == data_path)
            return entry.value();
    return {};
}

} // namespace reweave::io
