// Drives the generated parser over one declaration at a time. The grammar needs no more than SLL
// prediction, which is linear here; ANTLR's own recovery and messages are never used.
#include "compiler/syntax/parser.hpp"

#include "compiler/syntax/tokens.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

// Last, because ANTLR's headers undefine EOF.
#include "compiler/syntax/build_tree.hpp"

#include <RulesLexer.h>

namespace reweave::compiler {
namespace {

using L = grammar::RulesLexer;

/// The lexer sees one character for each byte, so that its positions are byte offsets. A no-break
/// space, which text copied from a web page often has, looks like a space and counts as one.
std::string ascii_only(std::string_view text) {
    std::string out(text);
    for (std::size_t at = out.find("\xC2\xA0"); at != std::string::npos; at = out.find("\xC2\xA0", at))
        out[at] = out[at + 1] = ' ';
    for (char& c : out)
        if (static_cast<unsigned char>(c) > 0x7F)
            c = '\x7F';
    return out;
}

Token::Kind kind_of(std::size_t type) {
    switch (type) {
    case L::LOWER: return Token::Kind::name;
    case L::UPPER: return Token::Kind::capitalised;
    case L::INTEGER:
    case L::REAL: return Token::Kind::number;
    case L::STRING: return Token::Kind::string;
    case L::OPEN_STRING: return Token::Kind::open_string;
    case L::STRAY: return Token::Kind::stray;
    case L::LINE_COMMENT:
    case L::BLOCK_COMMENT: return Token::Kind::comment;
    default: break;
    }
    if (type >= L::IMPORT && type <= L::LIKE)
        return Token::Kind::name;
    return type >= L::WHERE && type <= L::TYPE ? Token::Kind::reserved : Token::Kind::symbol;
}

/// The first token that does not fit, and the kinds that would.
struct Mismatch {
    std::size_t token;
    antlr4::misc::IntervalSet expected;
};

class GiveUp final : public antlr4::BailErrorStrategy {
  public:
    void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& error) override {
        const std::size_t token = error.getOffendingToken()->getTokenIndex();
        // After looking ahead, the parser's state says nothing of the offending token.
        const bool current = token == parser->getCurrentToken()->getTokenIndex();
        throw Mismatch{token, current ? parser->getExpectedTokens() : antlr4::misc::IntervalSet()};
    }
    antlr4::Token* recoverInline(antlr4::Parser* parser) override {
        throw Mismatch{parser->getCurrentToken()->getTokenIndex(), parser->getExpectedTokens()};
    }
};

class FileParser {
  public:
    FileParser(const Source& source, Diagnostics& diagnostics)
        : source_(source), diagnostics_(diagnostics), input_(ascii_only(source.text())), lexer_(&input_),
          stream_(&lexer_), parser_(&stream_) {
        lexer_.removeErrorListeners();
        parser_.removeErrorListeners();
        parser_.setErrorHandler(std::make_shared<GiveUp>());
        parser_.getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(antlr4::atn::PredictionMode::SLL);
    }

    std::vector<Declaration> run() {
        read_tokens();
        std::vector<Declaration> out;
        for (std::size_t first = 0; first + 1 < tokens_.size() && !diagnostics_.full();) {
            const std::size_t length = declaration_length(std::span(tokens_).subspan(first));
            try {
                out.push_back(declaration(first, length));
            } catch (const SyntaxError& error) {
                diagnostics_.error(error.span, error.message, error.hint);
                keep_name(std::span(tokens_).subspan(first, length), out);
            }
            first += length;
        }
        assign_phases(out);
        return out;
    }

  private:
    void assign_phases(std::vector<Declaration>& declarations) {
        using Kind = Declaration::Kind;
        const Declaration* open = nullptr;
        for (Declaration& declaration : declarations) {
            if (declaration.kind == Kind::phase) {
                if (open != nullptr && !open->broken)
                    diagnostics_.error(declaration.name.span, "a phase cannot stand inside another",
                                       cat("the phase ", quote(open->name.text), " has no closing '}'"));
                open = &declaration;
            } else if (declaration.kind == Kind::phase_end) {
                if (std::exchange(open, nullptr) == nullptr && diagnostics_.error_count() == 0)
                    diagnostics_.error(declaration.span, "this '}' closes nothing");
            } else if (open != nullptr) {
                declaration.phase = open->name.text;
            }
        }
        if (open != nullptr && !open->broken && !diagnostics_.full())
            diagnostics_.error(open->name.span, cat("the phase ", quote(open->name.text), " has no closing '}'"));
    }

    [[nodiscard]] Span span(const antlr4::Token* token) const {
        const std::size_t size = source_.text().size();
        return {&source_, std::min(token->getStartIndex(), size), std::min(token->getStopIndex() + 1, size)};
    }

    void read_tokens() {
        stream_.fill();
        for (std::size_t i = 0; i + 1 < stream_.size(); ++i) {
            const antlr4::Token* token = stream_.get(i);
            const Span where = span(token);
            if (token->getChannel() == antlr4::Token::DEFAULT_CHANNEL) {
                tokens_.push_back({kind_of(token->getType()), where});
                positions_.push_back(i);
            } else if (token->getType() == L::BLOCK_COMMENT && !where.text().substr(2).ends_with("*/")) {
                diagnostics_.error({&source_, where.begin, where.begin + 2}, "this comment has no closing '*/'");
            }
        }
        tokens_.push_back({Token::Kind::end, {&source_, source_.text().size(), source_.text().size()}});
        positions_.push_back(stream_.size() - 1);
    }

    Declaration declaration(std::size_t first, std::size_t length) {
        const auto tokens = std::span(tokens_).subspan(first, length + 1);
        check_limits(tokens.first(length));
        parser_.reset(); // frees the last parse tree
        stream_.seek(positions_[first]);
        try {
            Declaration out = build_tree(source_, parser_.declaration());
            if (out.span.end != tokens[length - 1].span.end)
                throw explain(tokens, length, {});
            out.doc = doc_before(first);
            return out;
        } catch (const Mismatch& mismatch) {
            const std::size_t at =
                std::lower_bound(positions_.begin(), positions_.end(), mismatch.token) - positions_.begin();
            if (at - first > length)
                throw explain(tokens, length, {});
            throw explain(tokens, at - first, describe(mismatch.expected));
        }
    }

    [[nodiscard]] std::vector<std::string> describe(const antlr4::misc::IntervalSet& expected) const {
        const auto has = [&](std::size_t type) { return expected.contains(type); };
        if (has(L::REAL))
            return {"an expression"};
        if (has(L::LOWER))
            return {has(L::INTEGER) ? "a number" : has(L::TYPE) && !has(L::UPPER) ? "a type" : "a name"};
        if (has(L::UPPER))
            return {"a capitalised name"};
        if (has(L::STRING))
            return {"a string"};
        if (has(L::SCALAR))
            return {"a constraint"};
        // After a whole expression any operator fits; what ends the expression is the useful part.
        std::vector<std::string> all, enders;
        for (const auto type : expected.toList()) {
            const std::string text(parser_.getVocabulary().getLiteralName(type));
            if (text == "';'" || text == "'=>'" || text == "'<=>'" || text == "'then'" || text == "'else'")
                enders.push_back(text);
            if (!text.empty())
                all.push_back(text);
        }
        return !enders.empty() ? enders : all.size() <= 4 ? all : std::vector<std::string>{};
    }

    /// The `///` lines between this token and the one before.
    [[nodiscard]] std::string doc_before(std::size_t token) const {
        std::vector<std::string_view> lines;
        for (std::size_t i = token == 0 ? 0 : positions_[token - 1] + 1; i < positions_[token]; ++i) {
            const std::string_view text = span(stream_.get(i)).text();
            if (text.starts_with("///") && !text.starts_with("////"))
                lines.push_back(text.substr(text.starts_with("/// ") ? 4 : 3));
        }
        return join(lines, "\n");
    }

    /// So that the uses of a broken declaration are not reported as well.
    static void keep_name(std::span<const Token> tokens, std::vector<Declaration>& out) {
        const std::vector<std::string>& words = declaration_words();
        const std::size_t at = tokens[0].is("extern") ? 2 : 1;
        const bool is_op = at == 2 && tokens.size() > 1 && tokens[1].is("op");
        const auto word = std::find(words.begin(), words.end(), tokens[is_op ? 1 : 0].span.text());
        if (word == words.end() || at >= tokens.size() ||
            (tokens[at].kind != Token::Kind::name && tokens[at].kind != Token::Kind::capitalised))
            return;
        out.push_back({.kind = static_cast<Declaration::Kind>(word - words.begin()),
                       .span = tokens[0].span,
                       .name = {std::string(tokens[at].span.text()), tokens[at].span},
                       .broken = true});
    }

    const Source& source_;
    Diagnostics& diagnostics_;
    antlr4::ANTLRInputStream input_;
    grammar::RulesLexer lexer_;
    antlr4::CommonTokenStream stream_;
    grammar::RulesParser parser_;
    /// Without the comments, and where each is in `stream_`.
    std::vector<Token> tokens_;
    std::vector<std::size_t> positions_;
};

} // namespace

std::vector<Declaration> parse(const Source& source, Diagnostics& diagnostics) {
    if (const std::size_t at = source.first_invalid(); at < source.text().size()) {
        const bool binary = source.text().find('\0') != std::string_view::npos;
        diagnostics.error({&source, at, at + 1},
                          binary ? "this is a binary file, not rule text" : "this is not UTF-8 text",
                          binary ? "" : "it may be Latin-1 or Windows-1252; save the file as UTF-8");
        return {};
    }
    return FileParser(source, diagnostics).run();
}

std::vector<Token> tokenize(const Source& source) {
    antlr4::ANTLRInputStream input(ascii_only(source.text()));
    L lexer(&input);
    lexer.removeErrorListeners();
    const std::size_t size = source.text().size();
    std::vector<Token> tokens;
    for (auto token = lexer.nextToken(); token->getType() != antlr4::Token::EOF; token = lexer.nextToken())
        tokens.push_back(
            {kind_of(token->getType()), {&source, token->getStartIndex(), std::min(token->getStopIndex() + 1, size)}});
    tokens.push_back({Token::Kind::end, {&source, size, size}});
    return tokens;
}

} // namespace reweave::compiler
