#include "compiler/check/context.hpp"

namespace reweave::compiler {

bool Context::declare(Space space, const Name& name, Symbol symbol) {
    const auto [at, is_new] = symbols_.emplace(std::tuple(space, name.text, symbol.file->shipped), symbol);
    if (!is_new)
        diagnostics.error(name.span, cat("duplicate name ", quote(name.text)),
                          cat("it is already declared at ", at->second.declaration->name.span.location()));
    return is_new;
}

const Symbol* Context::find(Space space, const std::string& name, const File& from) const {
    for (const bool shipped : {false, true})
        if (const auto at = symbols_.find({space, name, shipped});
            at != symbols_.end() && from.visible.contains(at->second.file))
            return &at->second;
    return nullptr;
}

std::vector<std::string> Context::names(Space space, const File& from) const {
    std::vector<std::string> out;
    for (const auto& [key, symbol] : symbols_)
        if (std::get<Space>(key) == space && from.visible.contains(symbol.file))
            out.push_back(std::get<std::string>(key));
    return out;
}

std::string Context::hint(Space space, const std::string& name, const File& from,
                          std::vector<std::string> others) const {
    if (diagnostics.full())
        return {};
    for (const bool shipped : {false, true})
        if (const auto at = symbols_.find({space, name, shipped}); at != symbols_.end())
            return cat("it is declared at ", at->second.declaration->name.span.location(),
                       ", which this file does not import");
    for (std::string& declared : names(space, from))
        others.push_back(std::move(declared));
    return suggest(name, others);
}

std::uint32_t Context::reserve_definition(Span name) {
    program.definitions.emplace_back();
    origins.push_back({name});
    return origins.size() - 1;
}

std::string Context::helper_name(const std::string& stem) {
    while (true) { // ends, because there are only so many symbols
        std::string name = cat(stem, ++helpers_);
        if (!symbols_.contains({Space::capitalised, name, false}) &&
            !symbols_.contains({Space::capitalised, name, true}))
            return name;
    }
}

const schema::Schema* Context::schema_of(ir::Op op) const {
    const auto at = custom_indexes.find(op.index());
    return at == custom_indexes.end() ? schema::find(op) : &custom_schemas.at(at->second);
}

} // namespace reweave::compiler
