// Converting a model for a device. This orders the shipped rule sets, and supplies what a rule cannot find out.
#pragma once

#include "match/compiled.hpp"
#include "tools/convert/calibrate.hpp"

#include <reweave/report.hpp>

namespace reweave::converting {

/// The flags of the same names.
struct Conversion {
    bool fp16 = false, int8 = false, dynamic = false, int4 = false, embeddings = false;
    bool nhwc_inputs = false, fix_strides = false;
    Quantisation quantisation;
    int block = 32;
    /// 0 for no padding, and for the model's own opset.
    int pad_channels = 0, opset = 0;
    std::vector<std::string> keep, force, why;
    /// With samples, layers stay in floats until every output has this cosine.
    std::optional<double> min_cosine;
    /// For the user's rules and the standard ones. `skip` and `progress` hold for the conversions too.
    Options options;

    [[nodiscard]] bool is_lossy() const { return fp16 || int8 || int4 || embeddings; }
};

struct Converted {
    Report report;
    /// The inputs that are now channels-last.
    std::vector<std::string> channels_last;
    /// The results of the layers that `min_cosine` kept in floats, worst first.
    std::vector<std::string> kept;
    /// A sentence for each result that `why` names.
    std::map<std::string, std::string> why;
    /// What the user should know, a sentence each.
    std::vector<std::string> notes;
};

/// Applies `own` and the standard rules, and then each conversion that is asked for. There may be no samples.
Converted convert(ir::Model& model, std::span<const matching::Compiled> own, const Conversion& conversion,
                  const Samples& samples);

/// The samples that a check uses: only a few for `f16`, which the reference engine must run.
Samples samples_to_check(const Conversion& conversion, const Samples& samples);

} // namespace reweave::converting
