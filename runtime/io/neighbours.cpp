#include "io/neighbours.hpp"

#include "io/wire.hpp"

#include <reweave/error.hpp>

#include <filesystem>

namespace reweave::io {
namespace {

namespace fs = std::filesystem;

/// Messages nest no deeper than protobuf's parser allows.
struct Locations {
    std::set<std::string> found;

    void add(const onnx::TensorProto& tensor) {
        for (const auto& entry : tensor.external_data())
            if (entry.key() == "location")
                found.insert(entry.value());
    }
    void add(const onnx::SparseTensorProto& sparse) {
        add(sparse.values());
        add(sparse.indices());
    }
    void add(const onnx::NodeProto& node) {
        for (const onnx::AttributeProto& attribute : node.attribute()) {
            add(attribute.t());
            add(attribute.sparse_tensor());
            add_all(attribute.tensors());
            add(attribute.g());
        }
    }
    void add(const onnx::GraphProto& graph) {
        add_all(graph.initializer());
        add_all(graph.sparse_initializer());
        add_all(graph.node());
    }
    template <class Messages> void add_all(const Messages& messages) {
        for (const auto& message : messages)
            add(message);
    }
};

} // namespace

std::set<std::string> data_files_of(const std::string& path) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored))
        return {};
    Locations locations;
    try {
        const SplitModel model = split_model(map_file(path));
        locations.add(model.rest.graph());
        for (const onnx::FunctionProto& function : model.rest.functions())
            locations.add_all(function.node());
        onnx::TensorProto tensor;
        for (const Bytes bytes : model.initializers) {
            split_tensor(bytes, tensor);
            locations.add(tensor);
        }
        onnx::NodeProto node;
        for (const Bytes bytes : model.nodes) {
            parse(bytes, node);
            locations.add(node);
        }
    } catch (const Error&) {
        return {};
    }
    std::set<std::string> files;
    for (const std::string& location : locations.found)
        files.insert(real_path(fs::path(path).replace_filename(location)));
    files.erase("");
    return files;
}

std::map<std::string, std::string> data_files_beside(const std::string& path) {
    std::map<std::string, std::string> readers;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(fs::path(path).replace_filename("."), ignored))
        if (entry.path().extension() == ".onnx" && real_path(entry.path()) != real_path(path))
            for (const std::string& file : data_files_of(entry.path()))
                readers.emplace(file, entry.path().lexically_normal());
    return readers;
}

} // namespace reweave::io
