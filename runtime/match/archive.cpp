// One `transfer` for each type both writes and reads it, so the two cannot drift apart. Numbers are
// varints, and each distinct string is stored once. Any change here needs a new format version, and
// a reader for the old one.
#include "match/archive.hpp"

#include "graph/op.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace reweave::matching {
namespace {

constexpr std::string_view magic{"\x89RWA\r\n\x1A\n"};
constexpr std::uint64_t format_version = 2;
constexpr std::size_t header_size = 28;
constexpr int max_depth = 3000;

/// Part of the format: FNV-1a, 64 bits.
std::uint64_t checksum(std::string_view bytes) {
    std::uint64_t hash = 0xCBF29CE484222325ULL;
    for (const char byte : bytes)
        hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3ULL;
    return hash;
}

void put_fixed(std::string& out, std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i, value >>= 8U)
        out += static_cast<char>(value & 0xFFU);
}

std::uint64_t get_fixed(std::string_view bytes) {
    std::uint64_t value = 0;
    for (auto at = bytes.rbegin(); at != bytes.rend(); ++at)
        value = value << 8U | static_cast<unsigned char>(*at);
    return value;
}

class Archive {
  public:
    Archive() = default;
    Archive(std::string_view input, std::uint64_t version) : reading_(true), version_(version), input_(input) {}

    template <class... Fields> void operator()(Fields&... fields) { (transfer(fields), ...); }
    [[nodiscard]] const std::string& output() const { return output_; }
    [[nodiscard]] bool at_end() const { return input_.empty(); }

  private:
    /// Fields that came with version 2. In an older file they keep their defaults.
    template <class... Fields> void since_2(Fields&... fields) {
        if (version_ >= 2)
            (*this)(fields...);
    }

    std::uint64_t number(std::uint64_t value) {
        if (!reading_) {
            std::uint64_t rest = value;
            for (; rest >= 0x80; rest >>= 7U)
                output_ += static_cast<char>(rest | 0x80U);
            output_ += static_cast<char>(rest);
            return value;
        }
        value = 0;
        for (unsigned shift = 0; shift < 64 && !input_.empty(); shift += 7) {
            const auto byte = static_cast<unsigned char>(input_[0]);
            input_.remove_prefix(1);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80)
                return value;
        }
        fail("it ends in the middle of a number");
    }

    /// Everything takes at least a byte, so a count cannot ask for much more memory than the file has.
    std::size_t count(std::size_t size) {
        const std::uint64_t value = number(size);
        if (reading_ && value > input_.size())
            fail("a count is larger than the file");
        return value;
    }

    /// "None" is all ones in the IR, so one is added to keep it short.
    void transfer(std::uint32_t& value) { value = static_cast<std::uint32_t>(number(value + 1U)) - 1U; }
    void transfer(std::uint64_t& value) { value = number(value); }
    void transfer(bool& value) { value = number(value ? 1 : 0) != 0; }

    template <class Enum>
        requires std::is_enum_v<Enum>
    void transfer(Enum& value) {
        value = static_cast<Enum>(number(static_cast<std::uint64_t>(value)));
    }

    void transfer(std::string& text) {
        const std::size_t known = reading_ ? strings_.size() : string_ids_.size();
        const std::uint64_t id = number(reading_ ? 0 : string_ids_.try_emplace(text, known).first->second);
        if (id > known)
            fail("a string is out of range");
        if (id == known) {
            const std::size_t size = count(text.size());
            output_ += text;
            if (reading_) {
                strings_.push_back(input_.substr(0, size));
                input_.remove_prefix(size);
            }
        }
        if (reading_)
            text = strings_[id];
    }

    template <class T> void transfer(std::vector<T>& items) {
        if (++depth_ > max_depth)
            fail("it nests too deeply");
        const std::size_t size = count(items.size());
        for (std::size_t i = 0; i < size; ++i)
            transfer(reading_ ? items.emplace_back() : items[i]);
        --depth_;
    }

    template <class T> void transfer(std::optional<T>& item) {
        if (number(item ? 1 : 0) != 0)
            transfer(reading_ ? item.emplace(T{}) : *item);
    }

    void transfer(ir::Op& op) {
        std::string name = reading_ ? "" : op.name();
        std::string domain = reading_ ? "" : op.domain();
        (*this)(name, domain);
        op = ir::Op(name, domain);
    }

    /// By name, so that new built-ins leave old files readable.
    void transfer(core::Fn& fn) {
        std::string name(reading_ ? "" : core::builtins()[static_cast<std::size_t>(fn)].enumerator);
        transfer(name);
        const auto at = std::ranges::find(core::builtins(), name, &core::Builtin::enumerator);
        if (at == core::builtins().end())
            fail("it uses the built-in ", quote(name), " of a newer Reweave");
        fn = at->fn;
    }

    template <class T> T field(T value) {
        transfer(value);
        return value;
    }

    void transfer(Term& term) {
        using Kind = Term::Kind;
        switch (field(term.kind())) {
        case Kind::absent: break;
        case Kind::boolean: term = Term::boolean(field(!reading_ && term.as_bool())); break;
        case Kind::integer:
            term = Term::integer(
                static_cast<std::int64_t>(number(reading_ ? 0 : static_cast<std::uint64_t>(term.as_int()))));
            break;
        case Kind::real:
            term =
                Term::real(std::bit_cast<double>(number(reading_ ? 0 : std::bit_cast<std::uint64_t>(term.as_real()))));
            break;
        case Kind::string: term = Term::string(field(reading_ ? "" : term.as_string())); break;
        case Kind::dtype: term = Term::dtype(field(reading_ ? DType::undefined : term.as_dtype())); break;
        case Kind::list: term = Term::list(field(reading_ ? Term::List() : term.as_list())); break;
        case Kind::op: term = Term::op(field(reading_ ? ir::Op() : term.as_op())); break;
        default: fail("a literal is of no known kind");
        }
    }

    void transfer(core::Operand& x) { (*this)(x.slot, x.literal); }
    void transfer(core::OpSet& x) { (*this)(x.ops, x.classes); }
    void transfer(core::Pattern::Attribute& x) { (*this)(x.name, x.operand); }
    void transfer(core::Input& x) { (*this)(x.pattern, x.arity, x.collects, x.count); }
    void transfer(core::Type& x) { (*this)(x.base, x.lists); }
    void transfer(core::Variable& x) { (*this)(x.name, x.type, x.optional, x.required, x.hidden); }
    void transfer(core::Step& x) { (*this)(x.slot, x.expression, x.text); }
    void transfer(core::Parameter& x) { (*this)(x.name, x.type, x.fallback); }
    void transfer(core::CustomOp& x) {
        (*this)(x.op, x.inputs, x.attributes, x.body, x.slot_count, x.like);
        since_2(x.foreign);
    }
    void transfer(core::Routine& x) { (*this)(x.variables, x.steps, x.results); }
    void transfer(core::Function& x) { (*this)(x.name, x.doc, x.arguments, x.result, x.body); }
    void transfer(core::Foreign& x) { (*this)(x.name, x.doc, x.arities, x.least_outputs, x.types_only, x.meaning); }
    void transfer(core::Phase& x) { (*this)(x.name, x.doc, x.before_standard, x.largest_first); }
    void transfer(core::Test& x) { (*this)(x.given, x.expected, x.level); }
    void transfer(core::Extern& x) { (*this)(x.name, x.doc, x.arguments, x.result); }
    void transfer(core::Example::TypedInput& x) { (*this)(x.name, x.dtype, x.dims, x.constant); }
    void transfer(core::Example& x) { (*this)(x.rule, x.location, x.inputs, x.slot_count, x.results); }
    void transfer(core::Program& x) {
        (*this)(x.definitions, x.rules, x.parameters, x.ops, x.externs, x.examples);
        since_2(x.functions, x.phases, x.tests);
    }
    void transfer(Item& x) { (*this)(x.kind, x.first, x.count, x.ops, x.output, x.open); }
    void transfer(ItemOperand& x) { (*this)(x.item, x.arity); }
    void transfer(Automaton& x) { (*this)(x.items, x.operands, x.op_sets); }

    void transfer(core::Pattern& x) {
        using Kind = core::Pattern::Kind;
        (*this)(x.kind, x.item, x.text, x.inputs);
        switch (x.kind) {
        case Kind::variable: (*this)(x.slot); break;
        case Kind::constraint: (*this)(x.constant, x.scalar, x.types, x.dims); break;
        case Kind::literal: (*this)(x.literal); break;
        case Kind::node: (*this)(x.ops, x.output, x.attributes, x.open_inputs, x.open_attributes, x.swappable); break;
        case Kind::call: (*this)(x.definition); break;
        case Kind::regrouped: (*this)(x.ops, x.swappable, x.level); break;
        default: break;
        }
    }

    void transfer(core::Expression& x) {
        using Kind = core::Expression::Kind;
        (*this)(x.kind, x.spread, x.operands);
        switch (x.kind) {
        case Kind::literal: (*this)(x.literal); break;
        case Kind::builtin: (*this)(x.fn); break;
        case Kind::comprehension: (*this)(x.slots); break;
        case Kind::node: (*this)(x.names); break;
        default: (*this)(x.index);
        }
    }

    void transfer(core::Definition& x) {
        (*this)(x.name, x.doc, x.variables, x.parameter_count, x.row_width, x.roots, x.steps, x.preference, x.reported,
                x.shared);
        since_2(x.extent);
    }

    void transfer(core::Rule& x) {
        (*this)(x.name, x.doc, x.source, x.location, x.level, x.once, x.law, x.own, x.definition, x.results);
        since_2(x.copies, x.phase);
    }

    bool reading_ = false;
    std::uint64_t version_ = format_version;
    int depth_ = 0;
    std::string_view input_;
    std::string output_;
    std::vector<std::string_view> strings_;
    std::map<std::string, std::size_t> string_ids_;
};

} // namespace

std::string write_archive(const Compiled& rules) {
    core::Program program = rules.program;
    Automaton automaton = rules.automaton;
    // The folder that a file was compiled in must not show in the bytes.
    const auto shorten = [](std::string& location) { location.erase(0, location.find_last_of('/') + 1); };
    for (core::Rule& rule : program.rules)
        shorten(rule.location);
    for (core::Example& example : program.examples)
        shorten(example.location);
    for (core::Test& test : program.tests)
        shorten(test.given.location);
    Archive archive;
    archive(program, automaton);
    std::string out(magic);
    put_fixed(out, format_version, 4);
    put_fixed(out, archive.output().size(), 8);
    put_fixed(out, checksum(archive.output()), 8);
    return out + archive.output();
}

bool is_archive(std::string_view bytes) {
    return bytes.starts_with(magic.substr(0, 4));
}

Compiled read_archive(std::string_view bytes, std::string_view origin) {
    if (!is_archive(bytes))
        fail(quote(origin), " is not a compiled rule file");
    const bool has_header = bytes.size() >= header_size && bytes.starts_with(magic);
    if (const std::uint64_t version = has_header ? get_fixed(bytes.substr(8, 4)) : 0; version > format_version)
        fail(quote(origin), " has format version ", version, ", which is newer than this Reweave reads (",
             format_version, ')');
    try {
        if (!has_header || get_fixed(bytes.substr(8, 4)) == 0)
            fail("its header is cut short or changed");
        const std::string_view payload = bytes.substr(header_size);
        if (payload.size() != get_fixed(bytes.substr(12, 8)))
            fail("it has ", payload.size(), " bytes of rules, not ", get_fixed(bytes.substr(12, 8)));
        if (checksum(payload) != get_fixed(bytes.substr(20, 8)))
            fail("its checksum is wrong");
        Compiled rules;
        Archive archive(payload, get_fixed(bytes.substr(8, 4)));
        archive(rules.program, rules.automaton);
        if (!archive.at_end())
            fail("it goes on after the rules");
        validate(rules);
        return rules;
    } catch (const Error& error) {
        fail(quote(origin), " is damaged: ", error.what(), "; compile it again");
    }
}

} // namespace reweave::matching
