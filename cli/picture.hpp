// What `view` does once its files are loaded. Shared by the command and Python.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::cli {

/// The flags of the same names.
struct ViewRequest {
    std::string title;
    std::vector<std::string> shapes, dims;
    std::vector<matching::Compiled> rules;
    Options options;
    std::optional<ir::Model> against;
    bool plan = false;
};

/// Throws `UsageError` unless the extension names a format.
void require_picture_path(const std::string& path);
/// Gives a line that says what the picture shows.
std::string write_picture(ir::Model model, ViewRequest request, const std::string& path);

} // namespace reweave::cli
