// What `view` does once its files are loaded.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"
#include "tools/shapes/request.hpp"

#include <reweave/report.hpp>

namespace reweave::driver {

/// The flags of the same names.
struct ViewRequest {
    std::string title;
    shapes::Request shapes;
    std::vector<matching::Compiled> rules;
    Options options;
    std::optional<ir::Model> against;
    bool plan = false;
    std::vector<std::string> around = {};
    int depth = 4;
};

/// Throws `Error` unless the extension names a format.
void require_picture_path(const std::string& path);
/// Gives a line that says what the picture shows.
std::string write_picture(ir::Model model, ViewRequest request, const std::string& path);

} // namespace reweave::driver
