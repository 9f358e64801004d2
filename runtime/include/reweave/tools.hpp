// The commands `optimize`, `convert`, `edit` and `compare`, on models in memory. Needs Reweave::tools.
//
//     Model model = load("model.onnx"), original = model;
//     tools::convert(model, {.int8 = true, .calibrate = "samples", .shapes = {.dim = {{"batch", 1}}}});
//     const tools::Comparison found = tools::compare(original, model, {.inputs = "samples", .min_cosine = 0.99});
//
// Each field is the flag of the same name. A call that throws leaves its model as it was.
#pragma once

#include <reweave/rules.hpp>

namespace reweave::tools {

/// One sample: tensors by the name of the input that they feed.
using Feeds = std::map<std::string, Tensor, std::less<>>;

/// None, a folder as the command takes it, or samples in memory.
struct Samples {
    Samples() = default;
    Samples(std::string folder) : folder(std::move(folder)) {}
    Samples(const char* folder) : folder(folder) {}
    Samples(const Feeds& one) : held(std::vector<Feeds>(1, one)) {}
    Samples(std::vector<Feeds> several) : held(std::move(several)) {}

    explicit operator bool() const { return held || !folder.empty(); }

    std::string folder;
    std::optional<std::vector<Feeds>> held;
};

/// What to take as true of a model's inputs.
struct Shapes {
    /// By the name of an input. -1 leaves a size open.
    std::map<std::string, std::vector<std::int64_t>> shape = {};
    /// By the name of a dimension.
    std::map<std::string, std::int64_t> dim = {};
    bool freeze_defaults = false, distinct_dims = false;
};

/// A gate that fails throws an `Error` that names it. A tolerance implies `check`.
struct Gates {
    std::vector<std::string> forbid = {};
    std::optional<double> rtol = {}, atol = {}, min_cosine = {};
};

struct Difference {
    std::string name;
    bool agrees = true;
    /// Infinite if a NaN or an infinity has no match, or there is a `mismatch`.
    double max_error = 0;
    double cosine = 1;
    /// Why the two cannot be compared element by element; and the two shapes, if only an open size differs.
    std::string mismatch, resized;
};

struct LayerError {
    /// Of the result, and of the operator that makes it, in the first model.
    std::string name, op;
    double own_error = 0;
};

struct Comparison {
    bool agrees = true;
    std::vector<Difference> outputs;
    /// If an output differs: the first value that does, and on which of several samples.
    std::optional<Difference> first_difference;
    std::string sample;
    /// If they were asked for; worst first.
    std::vector<LayerError> layers;
};

struct OptimizeOptions {
    std::vector<RuleSet> rules = {};
    /// `numerics`, `only`, `skip`, `parameters` and the callbacks.
    Options options = {};
    bool no_std = false, inline_functions = false;
    /// 0 for the model's own.
    int opset = 0;
    /// Empty, or "onnxruntime".
    std::string target = {};
    Shapes shapes = {};
    bool check = false;
    Samples inputs = {};
    /// How often each of these rules must fire; `std::nullopt` for at least once.
    std::map<std::string, std::optional<std::size_t>> expect = {};
    Gates gates = {};
};

struct Optimized {
    Report report;
    /// Why each of `rules` that never fired did not.
    std::map<std::string, std::string> unused;
    /// A sentence for each flag that would have changed the result.
    std::map<std::string, std::string> assumptions;
    std::vector<std::string> warnings;
    std::optional<Comparison> check;
};

/// Unlike `reweave::optimize`, it takes every flag of the command.
Optimized optimize(Model& model, const OptimizeOptions& options = {});

struct ConvertOptions {
    bool fp16 = false, int8 = false, dynamic = false, int4 = false, embeddings = false;
    int block = 32;
    Samples calibrate = {};
    /// Empty, "minmax", "percentile" or "least-error".
    std::string ranges = {};
    std::optional<double> percentile = {};
    bool symmetric = false, full_range = false;
    std::vector<std::string> keep = {}, force = {}, why = {};
    int pad_channels = 0;
    bool nhwc_inputs = false, fix_strides = false;
    int opset = 0;
    std::vector<RuleSet> rules = {};
    /// `numerics`, `skip`, `parameters` and `progress`.
    Options options = {};
    Shapes shapes = {};
    bool check = false;
    Samples inputs = {};
    Gates gates = {};
};

struct Converted {
    Report report;
    std::size_t weight_bytes_before = 0, weight_bytes_after = 0;
    /// The inputs that are now channels-last.
    std::vector<std::string> channels_last;
    /// The results of the layers that `min_cosine` kept in floats, worst first.
    std::vector<std::string> kept;
    /// A sentence for each result that `why` names, and for each flag that would have changed the result.
    std::map<std::string, std::string> why, assumptions;
    std::vector<std::string> notes;
    std::optional<Comparison> check;
};

Converted convert(Model& model, const ConvertOptions& options);

/// The edits apply in this order.
struct EditOptions {
    std::vector<std::string> outputs = {}, add_output = {}, inputs = {};
    std::optional<Model> append = {}, prepend = {};
    /// An output, and the input of the next model that it feeds.
    std::vector<std::pair<std::string, std::string>> connect = {};
    /// The old name, and the new.
    std::vector<std::pair<std::string, std::string>> rename = {};
};

struct Edited {
    /// A line for each link that joining made, and each name that it changed.
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
};

Edited edit(Model& model, const EditOptions& options);

struct CompareOptions {
    /// Seeded values by default, whose open sizes `shape` and `dim` fix.
    Samples inputs = {};
    std::map<std::string, std::vector<std::int64_t>> shape = {};
    std::map<std::string, std::int64_t> dim = {};
    bool layers = false;
    /// Those that declare the models' `extern op`s.
    std::vector<RuleSet> rules = {};
    std::optional<double> rtol = {}, atol = {}, min_cosine = {};
};

/// The results of `model` are taken as right. That `other` differs is a result, not an exception.
Comparison compare(const Model& model, const Model& other, const CompareOptions& options = {});

} // namespace reweave::tools
