#include "io/io.hpp"
#include "io/text.hpp"
#include "io/write.hpp"
#include "support/text.hpp"

#include <cstdio>
#include <unistd.h>

namespace reweave::io {
namespace {

/// The bytes of all that could go to external data.
std::size_t weight_bytes(const ir::Graph& graph) {
    std::size_t size = 0;
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i) {
        const ir::Value& value = graph[ir::ValueId{i}];
        if (value.kind == ir::Value::Kind::constant && value.is_used() && value.facts.constant)
            size += value.facts.constant.bytes().size();
        if (value.fallback)
            size += value.fallback.bytes().size();
    }
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        for (const ir::Body& body : graph[ir::NodeId{i}].bodies)
            size += weight_bytes(body.graph);
    return size;
}

void write_pieces(AtomicFile& file, const Pieces& pieces) {
    for (const Piece& piece : pieces) {
        file.write(piece.bytes);
        if (piece.data)
            write_data(file, piece.data);
    }
}

/// Removes a file on the way out, unless it is kept.
class Removal {
  public:
    explicit Removal(std::string path) : path_(std::move(path)) {}
    ~Removal() { ::unlink(path_.c_str()); }
    Removal(const Removal&) = delete;
    Removal& operator=(const Removal&) = delete;

    void keep() { path_.clear(); }

  private:
    std::string path_;
};

bool exists(const std::string& path) {
    std::array<char, 1> target{};
    return ::access(path.c_str(), F_OK) == 0 || ::readlink(path.c_str(), target.data(), target.size()) >= 0;
}

std::string unused_data_path(const std::string& model_path) {
    std::string path = model_path + ".data";
    for (int number = 1; exists(path); ++number)
        path = cat(model_path, '.', number, ".data");
    return path;
}

std::string file_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

// Two files cannot be replaced in one step, and an old model must never see new data. So the data
// gets an unused name first, and the model that refers to it replaces the old one. Only then does
// the data take the usual name too, and the model refer to that. Each step leaves a whole model.
std::size_t save_with_data(const ir::Model& model, const std::string& path) {
    const std::string usual = path + ".data";
    const std::string reader = reader_of(model.extra, real_path(usual));
    const bool belongs_to_another = !reader.empty() && reader != real_path(path);
    const std::string first = unused_data_path(path);

    ExternalData data{.location = file_name(first)};
    AtomicFile file(path);
    write_pieces(file, write_model(model, &data));
    if (data.pieces.empty()) {
        file.commit();
        return file.size();
    }
    AtomicFile data_file(first);
    write_pieces(data_file, data.pieces);
    data_file.commit();
    Removal orphan(first);
    file.commit();
    orphan.keep();
    if (first == usual || belongs_to_another)
        return file.size() + data.size;

    ExternalData renamed{.location = file_name(usual)};
    AtomicFile again(path);
    write_pieces(again, write_model(model, &renamed));
    if (::unlink(usual.c_str()) != 0 || ::link(first.c_str(), usual.c_str()) != 0) // no hard links here
        return file.size() + data.size;
    Removal spare(usual);
    again.commit();
    spare.keep();
    ::unlink(first.c_str());
    return again.size() + data.size;
}

} // namespace

std::size_t save(const ir::Model& model, const std::string& path) {
    if (const Format format = format_of(path); format != Format::binary) {
        const std::string text = wire_to_text(save_bytes(model), format);
        write_file(path, text);
        return text.size();
    }
    constexpr std::size_t room_for_nodes = std::size_t{128} << 20U;
    if (model.external_data || weight_bytes(model.graph) > message_limit - room_for_nodes)
        return save_with_data(model, path);
    AtomicFile file(path);
    write_pieces(file, write_model(model, nullptr));
    file.commit();
    return file.size();
}

std::string save_bytes(const ir::Model& model) {
    const Pieces pieces = write_model(model, nullptr);
    std::string bytes;
    bytes.reserve(size_of(pieces));
    for (const Piece& piece : pieces) {
        bytes += piece.bytes;
        if (piece.data)
            bytes.append(reinterpret_cast<const char*>(piece.data.bytes().data()), piece.data.bytes().size());
    }
    return bytes;
}

std::string print_text(const ir::Model& model) {
    return wire_to_text(save_bytes(model), Format::onnx_text);
}

void declare_size(ir::Graph& graph, std::string_view name, std::int64_t size) {
    std::vector<ir::Graph::Output> outputs = graph.outputs();
    for (ir::Graph::Output& output : outputs) {
        onnx::ValueInfoProto info;
        from_extra(output.extra, info);
        if (!info.type().tensor_type().has_shape())
            continue;
        for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
            if (dim.dim_param() == name)
                dim.set_dim_value(size);
        output.extra = to_extra(info);
    }
    graph.set_outputs(std::move(outputs));
}

} // namespace reweave::io
