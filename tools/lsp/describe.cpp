#include "tools/lsp/describe.hpp"

#include "schema/manual.hpp"
#include "schema/words.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>

namespace reweave::lsp {
namespace {

using compiler::Declaration;
using Arity = schema::Parameter::Arity;

/// The forms that the checker knows by name, and that are in no table.
struct Special {
    std::string_view name, signatures, doc;
};
constexpr std::array<Special, 6> specials{{
    {"dominates", "(top, path, bottom)", "A region with one entry and one exit."},
    {"region", "(member)", "Each largest connected set of such nodes that can become one node."},
    {"any_order", "(pattern)", "The pattern with its operands in either order."},
    {"any_grouping", "(pattern, level)", "A sum or a product in any grouping."},
    {"provable", "(bool) -> bool", "False, and no failure, where the fact cannot be proved."},
    {"zip", "(list, list...) -> list", "Lists of equal length, side by side."},
}};

std::string code(std::string_view text) {
    return cat("````rules\n", text, "\n````");
}

std::string paragraphs(std::initializer_list<std::string> parts) {
    std::string out;
    for (const std::string& part : parts)
        out += out.empty() || part.empty() ? part : "\n\n" + part;
    return out;
}

std::string spelled(const compiler::TypeSyntax& type) {
    return cat(std::string(type.lists, '['), type.base.text, std::string(type.lists, ']'));
}

std::string spelled(const ir::Attribute& value) {
    std::string text = ir::to_string(value);
    std::ranges::replace(text, '\'', '"');
    return text;
}

/// From "(int) -> [int]; (int, int) -> [int]".
std::vector<Signature> read_signatures(std::string_view name, std::string_view all, std::string_view doc = {}) {
    std::vector<Signature> out;
    for (std::size_t open = all.find('('); open != std::string_view::npos; open = all.find('(', open + 1)) {
        const std::size_t close = all.find(')', open);
        Signature& signature =
            out.emplace_back(Signature{std::string(name),
                                       {},
                                       std::string(all.substr(close + 1, all.find(';', close) - close - 1)),
                                       std::string(doc)});
        for (std::size_t at = open + 1; at < close;) {
            const std::string formal(all.substr(at, std::min(all.find(',', at), close) - at));
            signature.formals.push_back({.name = formal, .label = formal, .repeats = formal.ends_with("...")});
            at += formal.size() + 2;
        }
    }
    return out;
}

Signature declared_signature(const Declaration& declaration) {
    Signature out{.name = declaration.name.text, .doc = declaration.doc};
    for (const compiler::Formal& formal : declaration.formals)
        out.formals.push_back({.name = formal.name.text,
                               .label = cat(formal.name.text, formal.optional ? "?" : "", formal.variadic ? "..." : "",
                                            formal.type ? ": " + spelled(*formal.type) : "",
                                            formal.fallback ? " = " + formal.fallback->span.summary(40) : ""),
                               .repeats = formal.variadic});
    if (!declaration.returns.base.text.empty())
        out.result = " -> " + spelled(declaration.returns);
    return out;
}

/// A class has the attributes of all its members.
Signature operator_signature(const compiler::Context& context, const compiler::Operators& operators) {
    Signature out{operators.name};
    if (operators.schema == nullptr)
        out.formals.push_back({.name = "inputs", .label = "inputs...", .repeats = true});
    std::set<std::string> seen;
    for (const schema::Schema* schema : members(context, operators.set)) {
        schema::Manual manual = schema::manual(schema->op);
        if (schema == operators.schema) {
            out.doc = std::move(manual.description);
            for (const auto& [name, arity, variable, types, non_tensor] : schema->inputs)
                out.formals.push_back({.name = name,
                                       .label = name + (arity == Arity::single     ? ""
                                                        : arity == Arity::optional ? "?"
                                                                                   : "..."),
                                       .doc = manual.inputs[name],
                                       .repeats = arity == Arity::variadic});
        }
        for (const schema::AttributeSchema& attribute : schema->attributes) {
            if (!seen.insert(attribute.name).second)
                continue;
            const core::Type type = find_attribute(context, operators, attribute.name).value_or(core::Type{});
            const bool has_default = attribute.fallback && operators.schema != nullptr;
            out.formals.push_back({attribute.name,
                                   cat(attribute.name, type.base != compiler::Base::unknown ? cat(": ", type) : "",
                                       has_default ? " = " + spelled(*attribute.fallback) : ""),
                                   manual.attributes[attribute.name], type, schema::words(schema->op, attribute.name)});
        }
    }
    return out;
}

std::string formal_doc(const Formal& formal) {
    const auto quoted = [](const std::string& choice) { return cat("`\"", choice, "\"`"); };
    return paragraphs(
        {formal.doc, formal.choices.empty() ? "" : cat("One of ", join(formal.choices, ", ", quoted), '.')});
}

/// Its text, or the first lines of a long one.
std::string declaration_hover(const compiler::Symbol& symbol) {
    constexpr std::size_t most_lines = 12, most_bytes = 2000;
    const Declaration& declaration = *symbol.declaration;
    const std::string_view text = declaration.span.text();
    std::size_t end = 0;
    for (std::size_t line = 0; line < most_lines && end < text.size(); ++line)
        end = std::min(text.find('\n', end + 1), text.size());
    const std::string shown = declaration.broken ? cat(text, ' ', declaration.name.text, " …")
                              : end > most_bytes ? declaration.span.summary()
                                                 : cat(text.substr(0, end), end < text.size() ? "\n    …" : "");
    return paragraphs(
        {code(shown), declaration.doc, symbol.file->shipped ? cat("From `", symbol.file->source.path(), "`.") : ""});
}

std::string operator_hover(const compiler::Context& context, const compiler::Operators& operators) {
    if (operators.schema == nullptr)
        return paragraphs({code("class " + operators.name), join(members(context, operators.set), ", ",
                                                                 [](const auto* one) { return one->op.name(); })});
    const Signature signature = operator_signature(context, operators);
    const std::string formals = join(signature.formals, "\n", [](const Formal& formal) {
        std::string doc = formal.doc;
        std::ranges::replace(doc, '\n', ' ');
        return cat("- `", formal.label, "`: ", doc);
    });
    return paragraphs({code(signature.label()), signature.doc, formals,
                       cat("ONNX has had this form since opset ", operators.schema->since, '.')});
}

std::string member_hover(const Mentions& mentions, std::size_t index) {
    const Mention& word = mentions.words[index];
    for (const core::Builtin& builtin : core::builtins())
        if (word.role == Role::field && builtin.spelling == '.' + word.text())
            return code(cat(builtin.spelling, ": ", builtin.signatures.substr(builtin.signatures.find("> ") + 2)));
    for (const Formal& formal : attributes_of(mentions, mentions.owner_of(index)))
        if (word.is(formal.name))
            return paragraphs({code(formal.label), formal_doc(formal)});
    return {};
}

} // namespace

std::string Signature::label() const {
    return cat(name, '(', join(formals, ", ", [](const Formal& formal) { return formal.label; }), ')', result);
}

std::vector<Signature> signatures_of(const Mentions& mentions, const std::string& name) {
    const auto [context, file] = names_for(mentions, name);
    for (const compiler::Space space : {compiler::Space::capitalised, compiler::Space::function})
        if (const compiler::Symbol* symbol = context.find(space, name, file);
            symbol != nullptr && !symbol->is(Declaration::Kind::op_class))
            return {declared_signature(*symbol->declaration)};
    for (const Special& special : specials)
        if (special.name == name)
            return read_signatures(name, special.signatures, special.doc);
    for (const core::Builtin& builtin : core::builtins())
        if (builtin.spelling == name)
            return read_signatures(name, builtin.signatures);
    if (const std::optional<compiler::Operators> operators = find_operators(context, file, name))
        return {operator_signature(context, *operators)};
    return {};
}

std::vector<std::string> builtin_functions() {
    std::vector<std::string> names;
    names.reserve(specials.size());
    for (const Special& special : specials)
        names.emplace_back(special.name);
    for (const core::Builtin& builtin : core::builtins())
        if (!builtin.signatures.empty() && std::isalpha(builtin.spelling[0]) != 0)
            names.emplace_back(builtin.spelling);
    return names;
}

std::vector<Formal> attributes_of(const Mentions& mentions, std::size_t owner) {
    if (owner == nowhere)
        return {};
    const auto [context, file] = names_for(mentions, mentions.words[owner].text());
    const std::optional<compiler::Operators> operators = find_operators(context, file, mentions.words[owner].text());
    std::vector<Formal> formals = operators ? operator_signature(context, *operators).formals : std::vector<Formal>();
    std::erase_if(formals, [](const Formal& formal) { return !formal.type; });
    return formals;
}

std::vector<std::pair<std::string, std::string>> flags_of(std::string_view kind) {
    if (kind == "phase")
        return {{"largest_first", "Of two matches that share a node, the one with more nodes wins."}};
    std::vector<std::pair<std::string, std::string>> flags{
        {"exact", "The same bits, apart from NaN payloads and the sign of zero."},
        {"rounding", "The same function over the reals; floats may round differently."},
        {"fast", "The same wherever both sides are finite."},
        {"lossy", "Changes results on purpose, and applies only under `--numerics lossy`."}};
    if (kind == "rule")
        flags.insert(flags.end(), {{"once", "Visits each node one time, so its result may match its pattern."},
                                   {"copies", "May repeat work, and what it makes is not merged again."}});
    return flags;
}

std::string type_text(const compiler::Variable& variable) {
    const compiler::StaticType& type = variable.type;
    const bool is_narrow = type.is(compiler::Base::tensor) && std::popcount(type.elements) <= 4;
    return cat(static_cast<const core::Type&>(type),
               is_narrow ? " of " + compiler::describe_elements(type.elements) : "");
}

std::string hover(const Mentions& mentions, std::size_t index) {
    const Mention& word = mentions.words[index];
    const compiler::Context& context = mentions.analysis.context;
    if (const compiler::Symbol* symbol = mentions.symbol_of(index))
        return declaration_hover(*symbol);
    switch (word.role) {
    case Role::capitalised: {
        const std::optional<compiler::Operators> operators = find_operators(context, mentions.file, word.text());
        return operators ? operator_hover(context, *operators) : "";
    }
    case Role::function: {
        const std::vector<Signature> all = signatures_of(mentions, word.text());
        return all.empty()
                   ? ""
                   : paragraphs({code(join(all, "\n", [](const Signature& one) { return one.label(); })), all[0].doc});
    }
    case Role::variable: {
        const compiler::Variable* variable = mentions.variable_of(index);
        const std::size_t maker = mentions.maker_of(index);
        return paragraphs({code(word.text() + (variable != nullptr ? ": " + type_text(*variable) : "")),
                           maker != nowhere ? cat("Matches `", mentions.words[maker].text(), "`.") : ""});
    }
    case Role::attribute:
    case Role::field: return member_hover(mentions, index);
    case Role::flag:
        for (const auto& [name, meaning] : flags_of(mentions.statements[word.statement].kind))
            if (word.is(name))
                return meaning;
        return {};
    default: return {};
    }
}

CallHelp call_help(const Mentions& mentions, std::size_t offset) {
    const std::vector<Mention>& words = mentions.words;
    const std::size_t last = mentions.before(offset);
    if (last == nowhere || words[last].is(";"))
        return {};
    std::size_t bracket = mentions.open_after(last);
    while (bracket != nowhere && mentions.callee_of(bracket) == nowhere)
        bracket = words[bracket].bracket;
    if (bracket == nowhere)
        return {};
    CallHelp help{signatures_of(mentions, words[mentions.callee_of(bracket)].text())};
    std::size_t position = 0, start = bracket + 1;
    bool has_attributes = false;
    for (std::size_t at = bracket + 1; at <= last; ++at) {
        has_attributes |= words[at].bracket == bracket && words[at].role == Role::attribute;
        if (words[at].bracket == bracket && words[at].is(",")) {
            ++position;
            start = at + 1;
        }
    }
    while (help.signature + 1 < help.signatures.size() && help.signatures[help.signature].formals.size() <= position)
        ++help.signature;
    for (std::size_t i = 0; !help.signatures.empty() && i < help.signatures[help.signature].formals.size(); ++i) {
        const Formal& formal = help.signatures[help.signature].formals[i];
        if (words[start].role == Role::attribute
                ? words[start].is(formal.name)
                : !has_attributes && !formal.type && (i == position || (i < position && formal.repeats)))
            help.formal = i;
    }
    for (Signature& signature : help.signatures)
        for (Formal& formal : signature.formals)
            formal.doc = formal_doc(formal);
    return help;
}

} // namespace reweave::lsp
