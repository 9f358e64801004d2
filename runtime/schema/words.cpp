#include "schema/words.hpp"

#include <algorithm>

namespace reweave::schema {
namespace {

struct Row {
    /// Empty for every operator that has the attribute, and no earlier row.
    std::string_view op;
    std::string_view attribute, words;
};

constexpr Row rows[] = {
    {"", "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"},
    {"", "round_mode", "up down nearest"},
    {"BitShift", "direction", "LEFT RIGHT"},
    {"", "direction", "forward reverse bidirectional"},
    {"DepthToSpace", "mode", "DCR CRD"},
    {"Gelu", "approximate", "none tanh"},
    {"GridSample", "mode", "linear nearest cubic"},
    {"GridSample", "padding_mode", "zeros border reflection"},
    {"NegativeLogLikelihoodLoss", "reduction", "mean none sum"},
    {"Pad", "mode", "constant edge reflect wrap"},
    {"Resize", "coordinate_transformation_mode",
     "half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric tf_crop_and_resize"},
    {"Resize", "keep_aspect_ratio_policy", "stretch not_larger not_smaller"},
    {"Resize", "mode", "nearest linear cubic"},
    {"Resize", "nearest_mode", "round_prefer_floor floor ceil round_prefer_ceil"},
    {"RoiAlign", "coordinate_transformation_mode", "half_pixel output_half_pixel"},
    {"RoiAlign", "mode", "avg max"},
    {"ScatterElements", "reduction", "none add mul max min"},
    {"ScatterND", "reduction", "none add mul max min"},
    {"SoftmaxCrossEntropyLoss", "reduction", "mean none sum"},
    {"StringNormalizer", "case_change_action", "NONE LOWER UPPER"},
    {"TensorScatter", "mode", "linear circular"},
    {"TfIdfVectorizer", "mode", "TF IDF TFIDF"},
};

} // namespace

std::vector<std::string> words(ir::Op op, std::string_view attribute) {
    const auto* row = std::ranges::find_if(rows, [&](const Row& candidate) {
        return candidate.attribute == attribute && (candidate.op.empty() ? op.domain().empty() : op.is(candidate.op));
    });
    std::vector<std::string> found;
    for (std::string_view rest = row == std::end(rows) ? "" : row->words; !rest.empty();) {
        found.emplace_back(rest.substr(0, rest.find(' ')));
        rest.remove_prefix(std::min(rest.size(), found.back().size() + 1));
    }
    return found;
}

} // namespace reweave::schema
