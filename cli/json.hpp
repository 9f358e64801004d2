// What `--json` prints.
#pragma once

#include "console.hpp"
#include "tools/driver/json.hpp"

namespace reweave::cli {

using driver::Json;

inline void print_json(const Json& json) {
    print(driver::json_text(json));
}

} // namespace reweave::cli
