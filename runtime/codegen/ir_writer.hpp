// A small typed builder of LLVM IR, for one function in structured form.
//
// It writes text, which is then also the exact key of the compiled code: a kernel that was seen
// before costs no LLVM at all. It shares equal instructions and lifts scalar ones out of loops as
// it goes, so that the result needs no optimisation passes, only instruction selection.
#pragma once

#include "fusion/program.hpp"

#include <functional>
#include <set>
#include <unordered_map>

namespace reweave::codegen {

using fusion::Dims;
using fusion::Int;
using fusion::Size;
using fusion::Sizes;

struct Type {
    /// `undefined` is a pointer, `boolean` one bit, and a 16-bit float its bits.
    DType element = DType::undefined;
    Int lanes = 1;

    [[nodiscard]] Type of(DType other) const { return {other, lanes}; }
};

/// "<8 x float>".
std::string to_string(Type type);

struct Value {
    std::string name;
    Type type;
    /// Of the outermost scope in which it is defined.
    std::size_t depth = 0;

    explicit operator bool() const { return !name.empty(); }
    /// The number, if it is a literal `i64` or bit.
    [[nodiscard]] std::optional<Int> number() const;
    /// With its type, as an operand.
    [[nodiscard]] std::string typed() const { return to_string(type) + ' ' + name; }
};

using Values = std::vector<Value>;

/// A scalar operand beside a vector stands for all lanes.
class IrWriter {
  public:
    /// If `contract`, a product and a sum may round once. `has_f16` if the processor converts that type.
    explicit IrWriter(bool contract, bool has_f16 = false);
    const bool has_f16;

    /// The whole module: `i32 @kernel(ptr, i64, i64, i64, i64)`.
    std::string finish();
    /// Pointer number `slot` of the array in the first parameter.
    Value argument(std::size_t slot);
    /// One of the four integers.
    static Value parameter(int index);
    /// Room on the stack for `count` floats.
    Value stack(Int count);

    /// A pointer to these words, which the module holds.
    Value table(std::span<const std::uint64_t> words);

    static Value integer(Int value, DType type = DType::i64);
    static Value real(double value, DType type = DType::f32);
    /// 0, `step`, 2 * `step`, ...
    static Value ramp(Type type, Int step);

    Value splat(const Value& value, Int lanes);
    Value binary(std::string_view opcode, const Value& a, const Value& b);
    Value add(const Value& a, const Value& b);
    Value sub(const Value& a, const Value& b);
    Value mul(const Value& a, const Value& b);
    Value add(const Value& a, Int b) { return b == 0 ? a : add(a, integer(b, a.type.element)); }
    Value mul(const Value& a, Int b) { return b == 1 ? a : mul(a, integer(b, a.type.element)); }
    /// Of integers that are not negative. A divisor of 0 counts as 1, since the division may be lifted to where it is
    /// not needed.
    Value div(const Value& a, const Value& b);
    Value div(const Value& a, Int b) { return div(a, integer(b, a.type.element)); }
    Value ceil_div(const Value& a, const Value& b) { return div(add(a, add(b, -1)), b); }
    Value min(const Value& a, const Value& b);
    Value max(const Value& a, const Value& b);
    Value less(const Value& a, const Value& b) { return compare("slt", a, b); }
    Value both(const Value& a, const Value& b) { return binary("and", a, b); }
    Value either(const Value& a, const Value& b) { return binary("or", a, b); }
    Value negation(const Value& a) { return binary("xor", a, integer(1, DType::boolean)); }
    /// a * b + c.
    Value fma(const Value& a, const Value& b, const Value& c) { return intrinsic("fmuladd", {a, b, c}); }
    /// `predicate` is LLVM's: `slt`, `oeq`.
    Value compare(std::string_view predicate, const Value& a, const Value& b);
    Value select(const Value& condition, const Value& yes, const Value& no);
    Value convert(std::string_view opcode, const Value& value, DType to);
    /// `llvm.NAME`, on operands of one type, which is also the result's.
    Value intrinsic(std::string_view name, Values operands);
    /// `llvm.NAME`, overloaded on the result and the operand.
    Value convert_by(std::string_view name, const Value& value, DType to);
    /// `llvm.NAME`, which is not overloaded.
    Value instruction(std::string_view name, Type result, const Values& operands);
    /// The same bits, as elements of another size.
    Value reinterpret(const Value& vector, DType element);
    /// By the processor, between `f32` and `f16`.
    Value convert_f16(const Value& value);
    Value any(const Value& conditions);
    /// Lanes [first, first + count).
    Value lanes(const Value& vector, Int first, Int count);
    /// The lanes of `a` are numbered first, then those of `b`.
    Value shuffle(const Value& a, const Value& b, const Dims& picks);
    /// Filled up with zeros to `count` lanes.
    Value widen(const Value& value, Int count);

    /// `base` plus `index` elements; a vector of indices gives a vector of pointers.
    Value offset(const Value& base, const Value& index, DType element = DType::f32);
    Value offset(const Value& base, Int index, DType element = DType::f32);
    /// Whichever of the two fits.
    Value step(const Value& base, const Value& index, DType element = DType::f32) {
        return index.number() ? offset(base, *index.number(), element) : offset(base, index, element);
    }
    /// From memory that the function does not write, so it may be shared and moved.
    Value read(const Value& pointer, Type type);
    /// The same, from memory that is always there: it is read once, where the function starts.
    Value constant(const Value& pointer, Type type);
    /// Stays in its place among the others, so that a full set of registers is never overdrawn.
    Value load(const Value& pointer, Type type);
    /// Only the lanes of `mask`, if there is one. `pointers` is a scalar for consecutive elements.
    Value gather(const Value& pointers, Type type, const Value& mask);
    void store(const Value& value, const Value& pointers);
    /// Into this level of the cache.
    void prefetch(const Value& pointer, int level = 2);

    using Body = std::function<Values(const Value&, const Values&)>;
    /// `body` for `begin`, `begin + step`, .. below `end`, and at least once. It takes the values
    /// that it carries, and gives their next.
    Values loop(const Value& begin, const Value& end, Int step, const Values& initial, const Body& body);
    void loop(const Value& begin, const Value& end, Int step, const std::function<void(const Value&)>& body);
    /// The same two, for a range that may be empty.
    Values each(const Value& begin, const Value& end, Int step, const Values& initial, const Body& body);
    void each(const Value& begin, const Value& end, Int step, const std::function<void(const Value&)>& body);
    /// Likewise, where the body gives the counter's next value, and after it those that it carries.
    Values advance(const Value& begin, const Value& end, const Values& initial, const Body& body);
    void when(const Value& condition, const std::function<void()>& body);
    /// What `body` gives, or else `otherwise`.
    Values when(const Value& condition, const Values& otherwise, const std::function<Values()>& body);
    /// Runs one side. Both give values of `type`, or of its element.
    Value branch(const Value& condition, Type type, const std::function<Value()>& yes,
                 const std::function<Value()>& no);
    /// Returns `code` from the function if any lane is true.
    void fail_if(const Value& conditions, int code);

  private:
    struct Block {
        std::string text, terminator;
    };
    struct Scope {
        std::size_t block;
        /// It might not run, so no load may leave it.
        bool conditional;
        std::unordered_map<std::string, Value> known;
    };

    Value fresh(Type type, std::size_t depth);
    Value emit(Type type, const std::string& instruction);
    void emit(const std::string& instruction);
    /// An instruction without effects, whose operands are all defined at `depth`.
    Value pure(Type type, const std::string& instruction, std::size_t depth);
    std::string call(const std::string& result, const std::string& function, const Values& operands);
    Values repeat(const Value& begin, const Value& end, const Values& initial, const Body& body);
    std::size_t new_block();
    /// Ends the innermost scope with a jump to `target`, and gives the block that jumps.
    std::size_t leave(std::size_t target);

    bool contract_;
    std::vector<Block> blocks_;
    std::vector<Scope> scopes_;
    std::set<std::string> declarations_;
    std::size_t names_ = 0;
};

} // namespace reweave::codegen
