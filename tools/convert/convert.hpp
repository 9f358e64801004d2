// Converting a model for an accelerator. The rewrites are the shipped rule sets `std.fp16`, `std.int8`,
// `std.pad_channels` and `std.strides`; this orders them, and supplies what a rule cannot find out.
#pragma once

#include "graph/model.hpp"
#include "io/tensor_io.hpp"

#include <reweave/report.hpp>

namespace reweave::converting {

struct Conversion {
    bool fp16 = false, int8 = false, nhwc_inputs = false, fix_strides = false;
    /// Activations are `i8` around zero, in place of `u8` with a zero point.
    bool symmetric = false;
    /// 0 for no padding.
    int pad_channels = 0;
    /// The folder of sample inputs; empty for none.
    std::string calibration;
    /// Operators, nodes and values to leave as they are.
    std::vector<std::string> keep;
    std::function<void(std::string_view)> progress;
};

struct Converted {
    Report report;
    /// The inputs that are now channels-last.
    std::vector<std::string> channels_last;
    /// What the user should know, a sentence each.
    std::vector<std::string> notes;
};

/// Applies the standard rules, and then each conversion that is asked for.
Converted convert(ir::Model& model, const Conversion& conversion);

/// Inputs of the original model, as the converted one takes them.
io::Feeds adapt_feeds(io::Feeds feeds, const Converted& converted);

} // namespace reweave::converting
