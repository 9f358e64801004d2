// Reads parameters that are given as JSON, and tables of tensors.
#include "io/archives.hpp"
#include "rewrite/settings.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <nlohmann/json.hpp>

namespace reweave::rewriting {
namespace {

using matching::Term;

/// `source` names the text in messages. The depth is bounded here: parsing with a callback is quadratic.
Term convert(const nlohmann::json& json, const std::string& source, int depth = 0) {
    if (depth > 32)
        fail(source, " nests more than 32 levels deep");
    if (json.is_boolean())
        return Term::boolean(json.get<bool>());
    if (json.is_number_float() || (json.is_number_unsigned() && json.get<std::int64_t>() < 0))
        return Term::real(json.get<double>());
    if (json.is_number())
        return Term::integer(json.get<std::int64_t>());
    if (json.is_string())
        return Term::string(json.get<std::string>());
    if (json.is_null())
        return {};
    // Otherwise every guard that reads it would fail without a word.
    for (const char* bound : {"min", "max"})
        if (json.contains(bound) && json[bound].is_string())
            fail("in a table, ", quote(bound), " must be a number, not the text ",
                 quote(json[bound].get<std::string>()));
    Term::List items;
    for (auto at = json.begin(); at != json.end(); ++at) {
        Term item = convert(*at, source, depth + 1);
        items.push_back(json.is_array() ? std::move(item) : Term::list({Term::string(at.key()), std::move(item)}));
    }
    return json.is_array() ? Term::list(std::move(items)) : Term::table(std::move(items));
}

nlohmann::json parse(std::string_view text, const std::string& source) {
    try {
        return nlohmann::json::parse(text);
    } catch (const nlohmann::json::exception& error) {
        const std::string_view message = error.what();
        fail(source, " is not valid JSON: ", message.substr(message.find("] ") + 2));
    }
}

} // namespace

Term parse_json(std::string_view text) {
    return convert(parse(text, "the parameter"), "the parameter");
}

Term load_table(const std::string& path) {
    if (const bool is_zip = has_extension(path, ".npz"); is_zip || has_extension(path, ".safetensors")) {
        Term::List entries;
        for (const auto& [name, tensor] : is_zip ? io::load_npz(path) : io::load_safetensors(path))
            entries.push_back(Term::list({Term::string(name), Term::stored(tensor)}));
        return Term::table(std::move(entries));
    }
    const std::string text = read_file(path);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
        fail(quote(path), " is UTF-16; save it as UTF-8");
    if (text.find('\0') != std::string::npos)
        fail(quote(path), " is a binary file; a table is JSON, or a file whose name ends in .safetensors or .npz");
    const nlohmann::json json = parse(text, quote(path));
    if (!json.is_object())
        fail(quote(path), " must hold one JSON object, keyed by value name");
    return convert(json, quote(path));
}

} // namespace reweave::rewriting
