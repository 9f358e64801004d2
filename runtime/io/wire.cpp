#include "io/wire.hpp"

#include "support/text.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace reweave::io {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

[[noreturn]] void fail_to_parse() {
    fail("the file is truncated, corrupt, nested too deeply, or not ONNX");
}

std::uint32_t tag_of(int field) {
    return WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
}

/// Where the contents of each occurrence of a field go.
struct Wanted {
    int field;
    std::vector<Bytes>* found;
};

/// Finds the wanted fields of a message, and appends all its others to `rest`.
void split(Bytes bytes, std::initializer_list<Wanted> wanted, std::string& rest) {
    if (bytes.size() > message_limit)
        fail("the file is larger than protobuf's limit of 2 GB; such a model needs external data");
    CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
    for (int start = 0; std::cmp_less(start, bytes.size()); start = input.CurrentPosition()) {
        const std::uint32_t tag = input.ReadTag();
        const auto* match = std::ranges::find_if(wanted, [&](const Wanted& one) { return tag == tag_of(one.field); });
        if (match != wanted.end()) {
            int size = 0;
            if (!input.ReadVarintSizeAsInt(&size) || !input.Skip(size))
                fail_to_parse();
            match->found->push_back(bytes.subspan(input.CurrentPosition() - size, size));
        } else {
            if (!WireFormatLite::SkipField(&input, tag))
                fail_to_parse();
            rest.append(reinterpret_cast<const char*>(&bytes[start]), input.CurrentPosition() - start);
        }
    }
}

void append_header(std::string& out, int field, std::size_t size) {
    std::array<std::uint8_t, 16> header{};
    std::uint8_t* end = CodedOutputStream::WriteTagToArray(tag_of(field), header.data());
    end = CodedOutputStream::WriteVarint64ToArray(size, end);
    out.append(reinterpret_cast<const char*>(header.data()), end - header.data());
}

void check_size(std::size_t size) {
    if (size > message_limit)
        fail("the model takes ", size_text(static_cast<double>(size)),
             ", more than protobuf's limit of 2 GB; save it to a .onnx file, which can have external data");
}

void append_message(std::string& out, const google::protobuf::MessageLite& message) {
    check_size(message.ByteSizeLong());
    if (!message.AppendToString(&out))
        fail<InternalError>("cannot serialise a ", message.GetTypeName());
}

std::string& open_end(Pieces& pieces) {
    if (pieces.empty() || pieces.back().data)
        pieces.emplace_back();
    return pieces.back().bytes;
}

} // namespace

void parse(Bytes bytes, google::protobuf::MessageLite& message) {
    if (bytes.size() > message_limit || !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
        fail_to_parse();
}

SplitModel split_model(const MappedFile& file) {
    SplitModel model;
    model.owner = file.owner;
    std::vector<Bytes> graphs; // protobuf merges them if there are several
    std::string rest;
    split(file.bytes, {{onnx::ModelProto::kGraphFieldNumber, &graphs}}, rest);
    parse(std::as_bytes(std::span(rest)), model.rest);
    rest.clear();
    for (const Bytes graph : graphs)
        split(graph,
              {{onnx::GraphProto::kNodeFieldNumber, &model.nodes},
               {onnx::GraphProto::kInitializerFieldNumber, &model.initializers}},
              rest);
    if (!graphs.empty())
        parse(std::as_bytes(std::span(rest)), *model.rest.mutable_graph());
    return model;
}

Bytes split_tensor(Bytes bytes, onnx::TensorProto& rest) {
    std::vector<Bytes> raw;
    std::string others;
    split(bytes, {{onnx::TensorProto::kRawDataFieldNumber, &raw}}, others);
    parse(std::as_bytes(std::span(others)), rest);
    return raw.empty() ? Bytes() : raw.back();
}

std::size_t size_of(const Pieces& pieces) {
    std::size_t size = 0;
    for (const Piece& piece : pieces)
        size += piece.bytes.size() + (piece.data ? piece.data.bytes().size() : 0);
    return size;
}

void append_node(Pieces& graph, const onnx::NodeProto& node) {
    std::string& out = open_end(graph);
    append_header(out, onnx::GraphProto::kNodeFieldNumber, node.ByteSizeLong());
    append_message(out, node);
}

void append_value_info(Pieces& graph, const onnx::ValueInfoProto& info) {
    std::string& out = open_end(graph);
    append_header(out, onnx::GraphProto::kValueInfoFieldNumber, info.ByteSizeLong());
    append_message(out, info);
}

void append_initializer(Pieces& graph, const onnx::TensorProto& head, const Tensor& data) {
    const std::size_t size = data ? data.bytes().size() : 0;
    std::string fields;
    append_message(fields, head);
    if (data)
        append_header(fields, onnx::TensorProto::kRawDataFieldNumber, size);
    std::string& out = open_end(graph);
    append_header(out, onnx::GraphProto::kInitializerFieldNumber, fields.size() + size);
    out += fields;
    graph.back().data = data;
}

Pieces join_model(const onnx::ModelProto& rest, const onnx::GraphProto& graph_rest, Pieces graph) {
    append_message(open_end(graph), graph_rest);
    // The graph goes before the opsets, as protobuf would put it: a file cut short then never parses as valid.
    onnx::ModelProto front;
    front.set_ir_version(rest.ir_version());
    Piece head;
    append_message(head.bytes, front);
    append_header(head.bytes, onnx::ModelProto::kGraphFieldNumber, size_of(graph));
    graph.insert(graph.begin(), std::move(head));
    onnx::ModelProto back = rest;
    back.clear_ir_version();
    append_message(open_end(graph), back);
    check_size(size_of(graph));
    return graph;
}

} // namespace reweave::io
