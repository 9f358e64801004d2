#include "tools/lsp/protocol.hpp"

#include "tools/lsp/complete.hpp"
#include "tools/lsp/describe.hpp"

#include <algorithm>
#include <array>

namespace reweave::lsp {
namespace {

constexpr std::array<std::string_view, 14> token_types{"keyword",   "number",    "string",    "type",     "modifier",
                                                       "namespace", "class",     "interface", "function", "method",
                                                       "variable",  "parameter", "property",  "comment"};
constexpr unsigned is_declaration = 1, is_built_in = 2, is_documentation = 4;

std::size_t units_of(char byte) {
    return compiler::is_continuation(byte) ? 0 : static_cast<unsigned char>(byte) >= 0xF0 ? 2 : 1;
}

std::size_t units(std::string_view text) {
    std::size_t count = 0;
    for (const char byte : text)
        count += units_of(byte);
    return count;
}

Json position_of(const compiler::Source& source, std::size_t offset) {
    const std::size_t start = source.line_start(offset);
    return {{"line", source.line_of(offset) - 1}, {"character", units(source.text().substr(start, offset - start))}};
}

Json markdown(const std::string& text) {
    return {{"kind", "markdown"}, {"value", text}};
}

struct Colour {
    Span span;
    std::string_view type;
    unsigned modifiers = 0;
};

Colour colour_of(const Mentions& mentions, std::size_t index) {
    const Mention& word = mentions.words[index];
    const compiler::Symbol* symbol = mentions.symbol_of(index);
    const auto as = [&](std::string_view type, bool built_in = false) {
        return Colour{word.token.span, type,
                      (word.binder == index ? is_declaration : 0) | (built_in ? is_built_in : 0)};
    };
    switch (word.role) {
    case Role::none: break;
    case Role::keyword: return as("keyword");
    case Role::number: return as("number");
    case Role::string: return as("string");
    case Role::type: return as("type", true);
    case Role::flag: return as("modifier");
    case Role::import: return as("namespace");
    case Role::capitalised:
        return as(symbol != nullptr && symbol->is(compiler::Declaration::Kind::pattern) ? "interface" : "class",
                  symbol == nullptr);
    case Role::rule:
    case Role::label: return as("method");
    case Role::function: return as("function", symbol == nullptr);
    case Role::param: return as("parameter");
    case Role::variable: return as("variable");
    case Role::attribute:
    case Role::field: return as("property");
    }
    return as("");
}

/// The protocol's `SymbolKind`.
int symbol_kind(std::string_view kind) {
    constexpr std::array<std::pair<std::string_view, int>, 8> kinds{
        {{"phase", 3}, {"class", 5}, {"rule", 6}, {"op", 9}, {"pattern", 11}, {"fn", 12}, {"param", 14}, {"law", 25}}};
    const auto* found = std::ranges::find(kinds, kind, &std::pair<std::string_view, int>::first);
    return found != kinds.end() ? found->second : 24;
}

} // namespace

std::size_t offset_of(const compiler::Source& source, const Json& position) {
    const std::string_view text = source.text();
    std::size_t at = 0;
    for (auto line = position.at("line").get<std::int64_t>(); line > 0 && at < text.size(); --line)
        at = std::min(text.find('\n', at), text.size() - 1) + 1;
    for (auto rest = position.at("character").get<std::int64_t>();
         at < text.size() && text[at] != '\n' && (rest > 0 || compiler::is_continuation(text[at])); ++at)
        rest -= static_cast<std::int64_t>(units_of(text[at]));
    return at;
}

Json range_of(Span span) {
    return {{"start", position_of(*span.source, span.begin)}, {"end", position_of(*span.source, span.end)}};
}

Json location_of(Workspace& workspace, Span span) {
    return {{"uri", workspace.uri_of(*span.source)}, {"range", range_of(span)}};
}

Json edit_of(Span span, std::string_view text) {
    return {{"range", range_of(span)}, {"newText", text}};
}

Json capabilities() {
    const Json legend{{"tokenTypes", token_types},
                      {"tokenModifiers", Json::array({"declaration", "defaultLibrary", "documentation"})}};
    return {{"positionEncoding", "utf-16"},
            {"textDocumentSync", {{"openClose", true}, {"change", 1}, {"save", true}}},
            {"completionProvider", {{"triggerCharacters", Json::array({".", "\""})}}},
            {"signatureHelpProvider", {{"triggerCharacters", Json::array({"(", ","})}}},
            {"hoverProvider", true},
            {"definitionProvider", true},
            {"referencesProvider", true},
            {"documentHighlightProvider", true},
            {"renameProvider", {{"prepareProvider", true}}},
            {"documentSymbolProvider", true},
            {"documentFormattingProvider", true},
            {"codeActionProvider", true},
            {"codeLensProvider", {{"resolveProvider", false}}},
            {"executeCommandProvider", {{"commands", Json::array({verify_command})}}},
            {"semanticTokensProvider", {{"legend", legend}, {"full", true}}}};
}

Json diagnostic_of(Workspace& workspace, const Fault& fault) {
    Json out{{"range", range_of(fault.span)},
             {"severity", fault.is_error ? 1 : 2},
             {"source", "reweave"},
             {"message", fault.message}};
    if (fault.origin && !Workspace::is_shipped(*fault.origin->source))
        out["relatedInformation"].push_back({{"location", location_of(workspace, *fault.origin)}, {"message", "here"}});
    return out;
}

Json hover_at(const Mentions& mentions, std::size_t offset) {
    const std::size_t index = mentions.at(offset);
    const std::string text = index != nowhere ? hover(mentions, index) : "";
    if (text.empty())
        return nullptr;
    return {{"contents", markdown(text)}, {"range", range_of(mentions.words[index].token.span)}};
}

Json completions_at(const Mentions& mentions, std::size_t offset) {
    const Completions found = complete(mentions, offset);
    const Json range = range_of(found.replaced);
    Json items = Json::array();
    for (const Completion& one : found.items) {
        Json item = Json::object();
        item["label"] = one.label;
        item["kind"] = static_cast<int>(one.kind);
        item["sortText"] = cat(1'000'000 + items.size());
        item["textEdit"]["range"] = range;
        item["textEdit"]["newText"] = one.label + one.suffix;
        if (!one.detail.empty())
            item["detail"] = one.detail;
        if (!one.doc.empty())
            item["documentation"] = markdown(one.doc);
        items.push_back(std::move(item));
    }
    return items;
}

Json signature_help_at(const Mentions& mentions, std::size_t offset) {
    const CallHelp help = call_help(mentions, offset);
    if (help.signatures.empty())
        return nullptr;
    Json signatures = Json::array();
    for (const Signature& signature : help.signatures) {
        Json formals = Json::array();
        std::size_t at = signature.name.size() + 1;
        for (const Formal& formal : signature.formals) {
            formals.push_back({{"label", {at, at + units(formal.label)}}, {"documentation", markdown(formal.doc)}});
            at += units(formal.label) + 2;
        }
        signatures.push_back({{"label", signature.label()},
                              {"documentation", markdown(signature.doc.substr(0, signature.doc.find("\n\n")))},
                              {"parameters", std::move(formals)}});
    }
    // One past the last is how the protocol says "none".
    return {{"signatures", std::move(signatures)},
            {"activeSignature", help.signature},
            {"activeParameter", std::min(help.formal, help.signatures[help.signature].formals.size())}};
}

Json actions_in(Workspace& workspace, const std::string& uri, Snapshot& snapshot, const Json& range) {
    const compiler::Source& source = snapshot.source();
    const std::size_t begin = offset_of(source, range.at("start")), end = offset_of(source, range.at("end"));
    Json actions = Json::array();
    for (const Fault& fault : faults_of(snapshot)) {
        if (!fault.fix || source.line_of(fault.span.begin) > source.line_of(end) ||
            source.line_of(fault.span.end) < source.line_of(begin))
            continue;
        Json action{{"title", fault.fix->title}, {"kind", "quickfix"}, {"isPreferred", true}};
        action["diagnostics"].push_back(diagnostic_of(workspace, fault));
        action["edit"]["changes"][uri].push_back(edit_of(fault.fix->span, fault.fix->text));
        actions.push_back(std::move(action));
    }
    const Mentions& mentions = snapshot.mentions();
    for (const Statement& statement : mentions.statements) {
        const Span span = mentions.span_of(statement);
        if (statement.name == nowhere || mentions.words[statement.name].role != Role::rule || begin < span.begin ||
            begin > span.end)
            continue;
        const std::string name = mentions.words[statement.name].text();
        actions.push_back(
            {{"title", "Verify " + name}, {"command", verify_command}, {"arguments", Json::array({uri, name})}});
    }
    return actions;
}

Json outline_of(const Mentions& mentions) {
    Json outline = Json::array();
    bool in_phase = false;
    for (const Statement& statement : mentions.statements) {
        const Span span = mentions.span_of(statement);
        in_phase = in_phase && statement.kind != "phase";
        if (in_phase)
            outline.back()["range"]["end"] = position_of(*span.source, span.end);
        in_phase = in_phase && !mentions.words[statement.begin].is("}");
        if (statement.name == nowhere)
            continue;
        const Span name = mentions.words[statement.name].token.span;
        (in_phase ? outline.back()["children"] : outline)
            .push_back({{"name", name.text()},
                        {"detail", statement.kind},
                        {"kind", symbol_kind(statement.kind)},
                        {"range", range_of(span)},
                        {"selectionRange", range_of(name)}});
        in_phase = in_phase || statement.kind == "phase";
    }
    return outline;
}

Json semantic_tokens_of(const Mentions& mentions) {
    const compiler::Source& source = mentions.file.source;
    std::vector<Colour> colours;
    for (std::size_t index = 0; index < mentions.words.size(); ++index)
        if (mentions.words[index].role != Role::none)
            colours.push_back(colour_of(mentions, index));
    const auto words = static_cast<std::ptrdiff_t>(colours.size());
    for (const Span comment : mentions.comments) // a token may not span lines
        for (std::size_t at = comment.begin, end = 0; at < comment.end; at = end + 1) {
            end = at + std::min(comment.text().substr(at - comment.begin).find('\n'), comment.end - at);
            if (end > at)
                colours.push_back(
                    {{&source, at, end}, "comment", comment.text().starts_with("///") ? is_documentation : 0});
        }
    std::ranges::inplace_merge(colours, colours.begin() + words, {}, [](const Colour& one) { return one.span.begin; });
    std::vector<std::size_t> data;
    std::size_t line = 1, from = 0;
    for (const auto& [span, type, modifiers] : colours) {
        const std::size_t lines = source.line_of(span.begin) - line;
        from = lines > 0 ? source.line_start(span.begin) : from;
        data.insert(data.end(),
                    {lines, units(source.text().substr(from, span.begin - from)), units(span.text()),
                     static_cast<std::size_t>(std::ranges::find(token_types, type) - token_types.begin()), modifiers});
        line += lines;
        from = span.begin;
    }
    return {{"data", data}};
}

} // namespace reweave::lsp
