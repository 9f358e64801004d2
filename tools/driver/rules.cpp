#include "tools/driver/rules.hpp"

#include "match/archive.hpp"
#include "support/file.hpp"

namespace reweave::driver {

compiler::Rules load_rules(const std::string& path, const compiler::Options& options) {
    return read_rules(read_file(path, std::size_t{1} << 28U), path, options);
}

compiler::Rules read_rules(std::string_view bytes, const std::string& path, const compiler::Options& options) {
    if (matching::is_archive(bytes) || path.ends_with(".rwa"))
        return {matching::read_archive(bytes, path)};
    return compiler::finish(compiler::compile_text(bytes, path, options));
}

} // namespace reweave::driver
