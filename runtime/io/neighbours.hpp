// Which data files the models in a folder read, so that a save harms none of them.
#pragma once

#include <map>
#include <set>
#include <string>

namespace reweave::io {

/// The real paths of the existing files that the model at `path` refers to; none if it is no model.
std::set<std::string> data_files_of(const std::string& path);

/// By the real path of each data file that another `.onnx` file in the folder of `path` reads: that model.
std::map<std::string, std::string> data_files_beside(const std::string& path);

} // namespace reweave::io
