#include "tools/driver/rules.hpp"

#include "match/archive.hpp"
#include "optimize/optimize.hpp"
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

void declare_externs(ir::Model& model, std::span<const matching::Compiled> sets, const Options& options) {
    std::vector<const matching::Compiled*> pointers;
    pointers.reserve(sets.size());
    for (const matching::Compiled& rules : sets)
        pointers.push_back(&rules);
    optimizing::declare_externs(model, pointers, options);
}

} // namespace reweave::driver
