#include "io/io.hpp"
#include "io/neighbours.hpp"
#include "io/text.hpp"
#include "io/write.hpp"
#include "support/text.hpp"

#include <cstdio>
#include <filesystem>
#include <unistd.h>

namespace reweave::io {
namespace {

namespace fs = std::filesystem;

template <class Visit> void for_each_weight(const ir::Graph& graph, const Visit& visit) {
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i) {
        const ir::Value& value = graph[ir::ValueId{i}];
        if (value.kind == ir::Value::Kind::constant && value.is_used() && value.facts.constant)
            visit(value, value.facts.constant);
        if (value.fallback)
            visit(value, value.fallback);
    }
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        for (const ir::Body& body : graph[ir::NodeId{i}].bodies)
            for_each_weight(body.graph, visit);
}

bool needs_external_data(const ir::Model& model) {
    constexpr std::size_t room_for_nodes = std::size_t{128} << 20U;
    std::size_t size = 0;
    for_each_weight(model.graph, [&](const ir::Value& value, const Tensor& tensor) {
        size += value.encoding == ir::Value::Encoding::dense ? tensor.bytes().size() : 0;
    });
    return model.external_data || size > message_limit - room_for_nodes;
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
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

std::string data_path(const std::string& model_path, int number) {
    return number == 0 ? model_path + ".data" : cat(model_path, '.', number, ".data");
}

/// The other models that read each data file: the one being saved, where it came from, and those beside the output.
class Readers {
  public:
    Readers(const ir::Model& model, std::string path) : model_(model), path_(std::move(path)) {}

    /// Empty if there is none.
    std::string of(const std::string& file) {
        const std::string real = real_path(file);
        if (real.empty())
            return {};
        if (std::string source = reader_of(model_.extra, real); !source.empty() && source != real_path(path_))
            return source;
        if (!beside_)
            beside_ = data_files_beside(path_);
        return (*beside_)[real];
    }

  private:
    const ir::Model& model_;
    std::string path_;
    std::optional<std::map<std::string, std::string>> beside_;
};

/// The data files that earlier saves gave the model at `path`, and that no other reads.
std::vector<std::string> own_data_files(const std::string& path, Readers& readers) {
    std::vector<std::string> own;
    // Each save takes the first free number, and frees the one before.
    for (int number = 0; number <= 2 || exists(data_path(path, number)); ++number)
        if (exists(data_path(path, number)))
            own.push_back(data_path(path, number));
    const std::set<std::string> read = own.empty() ? std::set<std::string>() : data_files_of(path);
    std::erase_if(
        own, [&](const std::string& file) { return !read.contains(real_path(file)) || !readers.of(file).empty(); });
    return own;
}

/// A model and its data must lie side by side, and runtimes look for the data beside a link.
std::string place_for_data(const std::string& path) {
    std::error_code ignored;
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
        fail("cannot write ", quote(path), ": a model with external data needs a regular file");
    const fs::path target = real_path(path);
    if (target.empty() || !fs::is_symlink(path, ignored))
        return path;
    if (target.parent_path() != real_path(fs::path(path).replace_filename(".")))
        fail("cannot write ", quote(path),
             ": it is a link into another folder, so the model and its external data "
             "would be apart; name its target, ",
             quote(target.string()), ", or remove the link");
    return target;
}

struct Saved {
    std::size_t size;
    /// Empty if there is none.
    std::string data_file;
};

Saved save_alone(const ir::Model& model, const Pieces& pieces, const std::string& path) {
    AtomicFile file(path);
    write_pieces(file, pieces);
    require_intact(model);
    file.commit();
    return {file.size(), {}};
}

// Two files cannot be replaced in one step, and an old model must never see new data. So the data
// gets an unused name first, and the model that refers to it replaces the old one. Only then does
// the data take the usual name too, and the model refer to that. Each step leaves a whole model.
Saved save_with_data(const ir::Model& model, const std::string& given, Readers& readers) {
    const std::string path = place_for_data(given), usual = data_path(path, 0);
    std::string first = usual;
    for (int number = 1; exists(first); ++number)
        first = data_path(path, number);
    ExternalData data{.location = fs::path(first).filename()}, renamed{.location = fs::path(usual).filename()};
    const Pieces pieces = write_model(model, &data);
    if (data.pieces.empty())
        return save_alone(model, pieces, path);
    const bool moves = first != usual && readers.of(usual).empty();
    const Pieces final_pieces = moves ? write_model(model, &renamed) : Pieces();

    AtomicFile file(path), again(path), data_file(first);
    write_pieces(file, pieces);
    write_pieces(again, final_pieces);
    write_pieces(data_file, data.pieces);
    require_intact(model);
    data_file.commit();
    Removal orphan(first);
    file.commit();
    orphan.keep();
    if (!moves || ::unlink(usual.c_str()) != 0 || ::link(first.c_str(), usual.c_str()) != 0) // no hard links here
        return {file.size() + data.size, first};
    Removal spare(usual);
    again.commit();
    spare.keep();
    ::unlink(first.c_str());
    return {again.size() + data.size, usual};
}

std::string joined(const ir::Model& model, Typed typed) {
    require_intact(model);
    const Pieces pieces = write_model(model, nullptr, typed);
    std::string bytes;
    bytes.reserve(size_of(pieces));
    for (const Piece& piece : pieces) {
        bytes += piece.bytes;
        if (piece.data)
            bytes.append(reinterpret_cast<const char*>(piece.data.bytes().data()), piece.data.bytes().size());
    }
    return bytes;
}

} // namespace

std::size_t save(const ir::Model& model, const std::string& path) {
    require_intact(model);
    Readers readers(model, path);
    if (const std::string reader = path.ends_with(".onnx") ? reader_of(model.extra, real_path(path)) : readers.of(path);
        !reader.empty())
        fail("cannot write ", quote(path), ": it is the external data of ", quote(reader));
    if (const Format format = format_of(path); format != Format::binary) {
        const std::string text = wire_to_text(joined(model, Typed::declared), format);
        write_file(path, text);
        return text.size();
    }
    const std::vector<std::string> old = own_data_files(path, readers);
    const Saved saved = needs_external_data(model) ? save_with_data(model, path, readers)
                                                   : save_alone(model, write_model(model, nullptr), path);
    for (const std::string& file : old)
        if (real_path(file) != real_path(saved.data_file))
            ::unlink(file.c_str());
    return saved.size;
}

std::string save_bytes(const ir::Model& model) {
    return joined(model, Typed::all);
}

std::string print_text(const ir::Model& model) {
    return wire_to_text(joined(model, Typed::declared), Format::onnx_text);
}

void require_intact(const ir::Model& model) {
    std::set<const void*> seen;
    for_each_weight(model.graph, [&](const ir::Value& /*value*/, const Tensor& tensor) {
        if (seen.insert(tensor.owner().get()).second)
            require_intact(tensor.owner());
    });
}

} // namespace reweave::io
