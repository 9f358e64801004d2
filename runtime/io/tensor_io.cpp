#include "io/tensor_io.hpp"
#include "io/strings.hpp"

#include "io/npy.hpp"
#include "io/wire.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sys/stat.h>

namespace reweave::io {
namespace {

/// By the name of a dimension.
using Sizes = std::map<std::string, std::int64_t>;

bool is_folder(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// Empty if there is no such file. A name from the model never leads out of the folder.
std::string npy_path(const std::string& folder, const std::string& name) {
    std::string flat = name;
    std::ranges::replace_if(flat, [](char letter) { return letter == '/' || letter == '\0'; }, '_');
    const bool is_path = cat('/', name).find("/../") == std::string::npos && name.find('\0') == std::string::npos;
    for (const std::string& stem : {is_path ? name : flat, flat})
        if (const std::string path = cat(folder, '/', stem, ".npy"); !real_path(path).empty())
            return path;
    return {};
}

/// Made-up inputs take the sizes that the given ones have for each name.
void note_sizes(const ir::Value& input, const Tensor& tensor, Sizes& sizes) {
    check_feed(input, tensor);
    for (std::size_t axis = 0; axis < input.facts.shape.rank(); ++axis)
        if (const auto name = input.facts.shape[axis].name())
            sizes.try_emplace(*name, tensor.shape()[axis]);
}

/// Small, so that a run is quick; and different, so that mixing two of them up shows.
Tensor::Dims choose_shape(const ir::Value& input, Sizes& sizes) {
    const ir::Shape& declared = input.facts.shape;
    if (!declared.has_rank())
        fail("cannot make up the input ", quote(input.name),
             ", whose rank is not declared; give it a value or a shape");
    Tensor::Dims shape(declared.rank());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool is_spatial = shape.size() >= 4 && axis >= 2; // large enough for five halvings
        const auto distinct = static_cast<std::int64_t>(sizes.size() % 4);
        const std::int64_t usual = axis == 0 ? 1 : is_spatial ? 64 : 8;
        if (const auto name = declared[axis].name())
            shape[axis] = sizes.try_emplace(*name, usual + (axis == 0 || is_spatial ? 0 : distinct)).first->second;
        else
            shape[axis] = declared[axis].is_known() ? declared[axis].value() : usual;
    }
    return shape;
}

/// Standard normal floats. Integers are 0 or 1, which suits indices and masks alike.
Tensor random_tensor(DType type, Tensor::Dims shape, std::uint64_t seed) {
    const auto uniform = [&](std::uint64_t index) {
        return static_cast<double>((mix(seed, index) >> 11U) + 1) * 0x1p-53;
    };
    Tensor numbers = Tensor::zeros(DType::f64, shape);
    const std::span<double> values = numbers.mutable_data<double>();
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (is_float(type))
            values[i] = std::sqrt(-2 * std::log(uniform(2 * i))) * std::cos(2 * std::numbers::pi * uniform(2 * i + 1));
        else
            values[i] = i == 0 || uniform(i) < 0.75 ? 1 : 0;
    }
    return Tensor::from_doubles(type, std::move(shape), values);
}

/// Strings that the graph's nodes list, such as the categories of an encoder.
Tensor random_strings(const ir::Graph& graph, const Tensor::Dims& shape, std::uint64_t seed) {
    ir::Strings known;
    for (const ir::NodeId id : graph.order())
        for (const char* name : {"cats_strings", "keys_strings", "classes_strings"})
            if (const auto* words = std::get_if<ir::Strings>(graph[id].attributes.find(name)))
                known.insert(known.end(), words->begin(), words->end());
    ir::Strings drawn(element_count(shape));
    for (std::size_t i = 0; i < drawn.size() && !known.empty(); ++i)
        drawn[i] = known[mix(seed, i) % known.size()];
    return string_tensor(shape, drawn);
}

struct NamedTensor {
    std::string name;
    Tensor tensor;
};

NamedTensor load_named(const std::string& path) {
    const MappedFile file = map_file(path);
    require_contents(file, path);
    try {
        if (file.bytes.empty())
            fail("the file is empty");
        if (is_npy(file.bytes) || path.ends_with(".npy") || path.ends_with(".npz"))
            return {{}, read_npy(file.bytes)};
        onnx::TensorProto proto;
        const MappedFile raw{split_tensor(file.bytes, proto), nullptr};
        DataFiles files(path);
        return {proto.name(), take_tensor(proto, files, &raw)};
    } catch (const Error& error) {
        fail("cannot read the tensor in ", quote(path), ": ", error.what());
    }
}

std::set<std::string_view> input_names(const ir::Graph& graph) {
    std::set<std::string_view> names;
    for (const ir::ValueId input : graph.inputs())
        names.insert(graph[input].name);
    return names;
}

/// Each `input_<i>.pb` feeds the input that its tensor names, or else the i-th of `inputs`.
Feeds load_numbered(const ir::Graph& graph, const std::vector<ir::ValueId>& inputs, const std::string& folder) {
    const std::set<std::string_view> names = input_names(graph);
    Feeds feeds;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const std::string path = cat(folder, "/input_", i, ".pb");
        if (real_path(path).empty())
            continue;
        const NamedTensor file = load_named(path);
        const std::string& name = names.contains(file.name) ? file.name : graph[inputs[i]].name;
        if (!feeds.emplace(name, file.tensor).second)
            fail(quote(path), " and an earlier file are both for the input ", quote(name));
    }
    return feeds;
}

} // namespace

Tensor load_tensor(const std::string& path) {
    return load_named(path).tensor;
}

Feeds load_feeds(const ir::Graph& graph, const std::string& folder) {
    if (!is_folder(folder))
        fail("cannot read inputs from ", quote(folder), ": it is not a folder");
    // ONNX's test data numbers only the inputs that have no initializer; any others follow those.
    std::vector<ir::ValueId> inputs = graph.inputs();
    if (real_path(cat(folder, "/input_", inputs.size() - 1, ".pb")).empty())
        std::ranges::stable_partition(inputs, [&](ir::ValueId input) { return !graph[input].fallback; });
    for (const ir::ValueId input : inputs)
        if (graph[input].facts.kind != ir::Facts::Kind::tensor && !graph[input].fallback)
            fail<Unsupported>("unsupported input ", quote(graph[input].name), ": it is not a tensor");
    Feeds feeds;
    for (const ir::ValueId input : inputs)
        if (const std::string path = npy_path(folder, graph[input].name); !path.empty())
            feeds[graph[input].name] = load_tensor(path);
    if (feeds.size() < inputs.size())
        feeds.merge(load_numbered(graph, inputs, folder));
    for (std::size_t i = 0; i < inputs.size(); ++i)
        if (const ir::Value& input = graph[inputs[i]]; !input.fallback && !feeds.contains(input.name))
            fail("the input ", quote(input.name), " is missing: ", quote(folder), " has neither ",
                 quote(input.name + ".npy"), " nor ", quote(cat("input_", i, ".pb")), " for it");
    return feeds;
}

void add_random_feeds(const ir::Graph& graph, Feeds& feeds, std::uint64_t seed) {
    Sizes sizes;
    for (const ir::ValueId id : graph.inputs()) {
        const auto fed = feeds.find(graph[id].name);
        if (const Tensor given = fed != feeds.end() ? fed->second : graph[id].fallback)
            note_sizes(graph[id], given, sizes);
    }
    for (const ir::ValueId id : graph.inputs()) {
        const ir::Value& input = graph[id];
        if (input.fallback || feeds.contains(input.name))
            continue;
        if (input.facts.kind == ir::Facts::Kind::tensor && input.facts.dtype == DType::string) {
            feeds[input.name] = random_strings(graph, choose_shape(input, sizes), mix(seed, hash_text(input.name)));
            continue;
        }
        if (input.facts.kind != ir::Facts::Kind::tensor || !is_plain(input.facts.dtype))
            fail<Unsupported>("unsupported input ", quote(input.name), ": cannot make up a value of ", input.facts);
        feeds[input.name] =
            random_tensor(input.facts.dtype, choose_shape(input, sizes), mix(seed, hash_text(input.name)));
    }
}

void check_feed(const ir::Value& input, const Tensor& tensor) {
    if (!tensor)
        fail("the input ", quote(input.name), " is missing");
    const ir::Facts& facts = input.facts;
    if (facts.kind == ir::Facts::Kind::sequence || (facts.kind == ir::Facts::Kind::other && !input.fallback))
        fail<Unsupported>("unsupported input ", quote(input.name), ": it is not a tensor");
    const auto refuse = [&](std::string_view what) {
        fail("the input ", quote(input.name), " has the wrong ", what, ": the model takes ", facts, ", but got ",
             tensor.dtype(), list_text(tensor.shape()));
    };
    if (facts.dtype != DType::undefined && facts.dtype != tensor.dtype())
        refuse("element type");
    if (facts.shape.has_rank() && facts.shape.rank() != tensor.rank())
        refuse("shape");
    for (std::size_t axis = 0; axis < facts.shape.rank(); ++axis)
        if (facts.shape[axis].is_known() && facts.shape[axis] != tensor.shape()[axis])
            refuse("shape");
}

std::vector<Tensor> bind_feeds(const ir::Graph& graph, const Feeds& feeds) {
    const auto name_of = [&](ir::ValueId input) -> const std::string& { return graph[input].name; };
    const std::set<std::string_view> names = input_names(graph);
    for (const auto& entry : feeds)
        if (!names.contains(entry.first))
            fail("the model has no input ", quote(entry.first), "; its inputs are ",
                 join(graph.inputs(), ", ", [&](ir::ValueId input) { return quote(name_of(input)); }));
    std::vector<Tensor> tensors;
    for (const ir::ValueId id : graph.inputs()) {
        const auto fed = feeds.find(graph[id].name);
        check_feed(graph[id], tensors.emplace_back(fed != feeds.end() ? fed->second : graph[id].fallback));
    }
    return tensors;
}

} // namespace reweave::io
