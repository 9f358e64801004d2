#include "codegen/ir_writer.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

namespace reweave::codegen {
namespace {

std::string element_name(DType type) {
    switch (type) {
    case DType::undefined: return "ptr";
    case DType::boolean: return "i1";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default: return cat("i", 8 * size_of(type));
    }
}

/// As in the name of an overloaded intrinsic.
std::string suffix(Type type) {
    std::string element =
        is_float(type.element) && size_of(type.element) > 2 ? to_string(type.element) : element_name(type.element);
    if (type.element == DType::undefined)
        element = "p0";
    return type.lanes == 1 ? cat(".", element) : cat(".v", type.lanes, element);
}

std::string label(std::size_t block) {
    return cat("%b", block);
}

std::string alignment(Type type) {
    return cat("align ", size_of(type.element));
}

bool is_literal(const Value& value) {
    return value.name[0] != '%';
}

} // namespace

std::string to_string(Type type) {
    return type.lanes == 1 ? element_name(type.element) : cat("<", type.lanes, " x ", element_name(type.element), ">");
}

std::optional<Int> Value::number() const {
    if (type.lanes != 1 || name.empty() || !is_literal(*this))
        return std::nullopt;
    if (type.element == DType::boolean)
        return name == "true" ? 1 : 0;
    Int value = 0;
    const bool is_integer = std::from_chars(name.data(), std::to_address(name.end()), value).ec == std::errc();
    return type.element == DType::i64 && is_integer ? std::optional(value) : std::nullopt;
}

IrWriter::IrWriter(bool contract, bool has_f16)
    : has_f16(has_f16), contract_(contract), blocks_(1), scopes_{{0, true, {}}} {}

std::string IrWriter::finish() {
    blocks_[scopes_[0].block].terminator = "ret i32 0";
    std::string text = "define i32 @kernel(ptr %arguments, i64 %p0, i64 %p1, i64 %p2, i64 %p3) #0 {\n";
    for (std::size_t block = 0; block < blocks_.size(); ++block)
        text += cat("b", block, ":\n", blocks_[block].text, "  ", blocks_[block].terminator, "\n");
    return cat(text, "}\n", join(declarations_, "\n"),
               "\nattributes #0 = { nounwind \"prefer-vector-width\"=\"512\" \"min-legal-vector-width\"=\"512\" }\n");
}

Value IrWriter::fresh(Type type, std::size_t depth) {
    return {cat("%v", names_++), type, depth};
}

Value IrWriter::emit(Type type, const std::string& instruction) {
    Value result = fresh(type, scopes_.size() - 1);
    emit(cat(result.name, " = ", instruction));
    return result;
}

void IrWriter::emit(const std::string& instruction) {
    blocks_[scopes_.back().block].text.append("  ").append(instruction).append("\n");
}

// A vector stays where it is asked for, since it would hold a register across the loops between.
Value IrWriter::pure(Type type, const std::string& instruction, std::size_t depth) {
    for (std::size_t scope = depth; scope < scopes_.size(); ++scope)
        if (const auto found = scopes_[scope].known.find(instruction); found != scopes_[scope].known.end())
            return found->second;
    Value result = fresh(type, type.lanes > 1 ? scopes_.size() - 1 : depth);
    Scope& scope = scopes_[result.depth];
    blocks_[scope.block].text.append("  ").append(result.name).append(" = ").append(instruction).append("\n");
    scope.known.emplace(instruction, result);
    return result;
}

std::string IrWriter::call(const std::string& result, const std::string& function, const Values& operands) {
    const std::string callee = cat(result, " @llvm.", function, "(");
    declarations_.insert(cat("declare ", callee, join(operands, ", ", [](const Value& v) { return v.type; }), ")"));
    return cat("call ", callee, join(operands, ", ", [](const Value& v) { return v.typed(); }), ")");
}

Value IrWriter::argument(std::size_t slot) {
    const Value place = pure({}, cat("getelementptr ptr, ptr %arguments, i64 ", slot), 0);
    return pure({}, cat("load ptr, ", place.typed()), 0);
}

Value IrWriter::parameter(int index) {
    return {cat("%p", index), {DType::i64}};
}

Value IrWriter::stack(Int count) {
    Value result = fresh({}, 0);
    blocks_[0].text += cat("  ", result.name, " = alloca [", count, " x float], align 64\n");
    return result;
}

Value IrWriter::table(std::span<const std::uint64_t> words) {
    const std::string name = cat("@table", names_++);
    declarations_.insert(cat(name, " = private constant [", words.size(), " x i64] [",
                             join(words, ", ", [](std::uint64_t word) { return cat("i64 ", word); }), "]"));
    return {name, {}};
}

Value IrWriter::integer(Int value, DType type) {
    if (type == DType::boolean)
        return {value != 0 ? "true" : "false", {type}};
    const Int unused = 64 - 8 * static_cast<Int>(size_of(type));
    return {cat(static_cast<Int>(static_cast<std::uint64_t>(value) << unused) >> unused), {type}};
}

Value IrWriter::real(double value, DType type) {
    const auto bits = std::bit_cast<std::uint64_t>(type == DType::f32 ? static_cast<float>(value) : value);
    std::string name = "0x";
    for (int shift = 60; shift >= 0; shift -= 4)
        name += "0123456789ABCDEF"[(bits >> shift) & 15U];
    return {name, {type}};
}

Value IrWriter::ramp(Type type, Int step) {
    const auto lane = [&](Int index) { return integer(index * step, type.element).typed(); };
    return {cat("<", join(fusion::iota(type.lanes), ", ", lane), ">"), type};
}

Value IrWriter::splat(const Value& value, Int lanes) {
    if (value.type.lanes >= lanes)
        return value;
    const Type type{value.type.element, lanes};
    if (is_literal(value))
        return {cat("splat (", value.typed(), ")"), type};
    const Value first = pure(type, cat("insertelement ", type, " poison, ", value.typed(), ", i32 0"), value.depth);
    return pure(type,
                cat("shufflevector ", first.typed(), ", ", type, " poison, ", type.of(DType::i32), " zeroinitializer"),
                first.depth);
}

Value IrWriter::binary(std::string_view opcode, const Value& a, const Value& b) {
    const Value left = splat(a, b.type.lanes), right = splat(b, a.type.lanes);
    return pure(left.type, cat(opcode, " ", left.typed(), ", ", right.name), std::max(left.depth, right.depth));
}

// Arithmetic on literals is done here, so that the code for sizes that are numbers has no trace of the general case.
Value IrWriter::add(const Value& a, const Value& b) {
    if (Int sum = 0; a.number() && b.number() && !__builtin_add_overflow(*a.number(), *b.number(), &sum))
        return integer(sum);
    if (a.number() == 0 || b.number() == 0)
        return a.number() == 0 ? b : a;
    return binary(!is_float(a.type.element) ? "add" : contract_ ? "fadd contract" : "fadd", a, b);
}

Value IrWriter::sub(const Value& a, const Value& b) {
    if (Int rest = 0; a.number() && b.number() && !__builtin_sub_overflow(*a.number(), *b.number(), &rest))
        return integer(rest);
    return b.number() == 0 ? a : binary(is_float(a.type.element) ? "fsub" : "sub", a, b);
}

Value IrWriter::mul(const Value& a, const Value& b) {
    if (Int both = 0; a.number() && b.number() && !__builtin_mul_overflow(*a.number(), *b.number(), &both))
        return integer(both);
    if (a.number() == 1 || b.number() == 1)
        return a.number() == 1 ? b : a;
    if ((a.number() == 0 || b.number() == 0) && a.type.lanes == b.type.lanes)
        return integer(0);
    return binary(!is_float(a.type.element) ? "mul" : contract_ ? "fmul contract" : "fmul", a, b);
}

Value IrWriter::div(const Value& a, const Value& b) {
    const Value divisor = is_literal(b) && b.name != "0" ? b : max(b, integer(1, b.type.element));
    if (a.number() && divisor.number())
        return integer(*a.number() / *divisor.number());
    return divisor.name == "1" || a.number() == 0 ? a : binary("udiv", a, divisor);
}

Value IrWriter::min(const Value& a, const Value& b) {
    return a.number() && b.number() ? integer(std::min(*a.number(), *b.number())) : intrinsic("smin", {a, b});
}

Value IrWriter::max(const Value& a, const Value& b) {
    return a.number() && b.number() ? integer(std::max(*a.number(), *b.number())) : intrinsic("smax", {a, b});
}

Value IrWriter::compare(std::string_view predicate, const Value& a, const Value& b) {
    if (a.number() && b.number() && (predicate == "slt" || predicate == "eq"))
        return integer((predicate == "eq" ? a.number() == b.number() : a.number() < b.number()) ? 1 : 0,
                       DType::boolean);
    const Value left = splat(a, b.type.lanes), right = splat(b, a.type.lanes);
    return pure(left.type.of(DType::boolean),
                cat(is_float(a.type.element) ? "fcmp " : "icmp ", predicate, " ", left.typed(), ", ", right.name),
                std::max(left.depth, right.depth));
}

Value IrWriter::select(const Value& condition, const Value& yes, const Value& no) {
    const Int count = std::max({condition.type.lanes, yes.type.lanes, no.type.lanes});
    if (condition.number() || yes.name == no.name)
        return splat(condition.number() == 0 ? no : yes, count);
    const Value test = splat(condition, count), a = splat(yes, count), b = splat(no, count);
    return pure(a.type, cat("select ", test.typed(), ", ", a.typed(), ", ", b.typed()),
                std::max({test.depth, a.depth, b.depth}));
}

Value IrWriter::convert(std::string_view opcode, const Value& value, DType to) {
    const Type type = value.type.of(to);
    if (element_name(to) == element_name(value.type.element))
        return {value.name, type, value.depth};
    Value result = pure(type, cat(opcode, " ", value.typed(), " to ", type), value.depth);
    result.type = type;
    return result;
}

Value IrWriter::intrinsic(std::string_view name, Values operands) {
    Type type = operands[0].type;
    for (const Value& operand : operands)
        type.lanes = std::max(type.lanes, operand.type.lanes);
    std::size_t depth = 0;
    for (Value& operand : operands) {
        operand = splat(operand, type.lanes);
        depth = std::max(depth, operand.depth);
    }
    return pure(type, call(to_string(type), cat(name, suffix(type)), operands), depth);
}

Value IrWriter::convert_by(std::string_view name, const Value& value, DType to) {
    const Type type = value.type.of(to);
    return pure(type, call(to_string(type), cat(name, suffix(type), suffix(value.type)), {value}), value.depth);
}

Value IrWriter::instruction(std::string_view name, Type result, const Values& operands) {
    return pure(result, call(to_string(result), std::string(name), operands), scopes_.size() - 1);
}

Value IrWriter::reinterpret(const Value& vector, DType element) {
    const auto bits = [](DType type) { return type == DType::boolean ? 1 : 8 * static_cast<Int>(size_of(type)); };
    const Type type{element, vector.type.lanes * bits(vector.type.element) / bits(element)};
    return pure(type, cat("bitcast ", vector.typed(), " to ", type), vector.depth);
}

Value IrWriter::convert_f16(const Value& value) {
    const bool widens = value.type.element != DType::f32;
    const Type result = value.type.of(widens ? DType::f32 : DType::f16);
    const std::string halves = value.type.lanes == 1 ? "half" : cat("<", value.type.lanes, " x half>");
    const Value between =
        pure(result, cat(widens ? "bitcast " : "fptrunc ", value.typed(), " to ", halves), value.depth);
    return pure(result, cat(widens ? "fpext " : "bitcast ", halves, " ", between.name, " to ", result), between.depth);
}

Value IrWriter::any(const Value& conditions) {
    if (conditions.type.lanes == 1)
        return conditions;
    return pure({DType::boolean}, call("i1", "vector.reduce.or" + suffix(conditions.type), {conditions}),
                conditions.depth);
}

Value IrWriter::lanes(const Value& vector, Int first, Int count) {
    const Type type{vector.type.element, count};
    if (count == vector.type.lanes)
        return vector;
    if (count == 1)
        return pure(type, cat("extractelement ", vector.typed(), ", i32 ", first), vector.depth);
    Dims picks = fusion::iota(count);
    for (Int& lane : picks)
        lane += first;
    return shuffle(vector, vector, picks);
}

Value IrWriter::shuffle(const Value& a, const Value& b, const Dims& picks) {
    const Type type{a.type.element, std::ssize(picks)};
    const std::string lanes = join(picks, ", ", [](Int lane) { return cat("i32 ", lane); });
    return pure(type, cat("shufflevector ", a.typed(), ", ", b.typed(), ", ", type.of(DType::i32), " <", lanes, ">"),
                std::max(a.depth, b.depth));
}

Value IrWriter::widen(const Value& value, Int count) {
    const Int given = value.type.lanes;
    if (given == count)
        return value;
    const Value vector = splat(value, 2);
    Dims picks = fusion::iota(given);
    picks.resize(count, vector.type.lanes);
    return shuffle(vector, {"zeroinitializer", vector.type}, picks);
}

Value IrWriter::offset(const Value& base, const Value& index, DType element) {
    return pure({DType::undefined, std::max(base.type.lanes, index.type.lanes)},
                cat("getelementptr ", element_name(element), ", ", base.typed(), ", ", index.typed()),
                std::max(base.depth, index.depth));
}

// Never lifted: it folds into the instruction that uses it.
Value IrWriter::offset(const Value& base, Int index, DType element) {
    if (index == 0)
        return base;
    return pure(base.type, cat("getelementptr ", element_name(element), ", ", base.typed(), ", i64 ", index),
                scopes_.size() - 1);
}

Value IrWriter::read(const Value& pointer, Type type) {
    std::size_t depth = scopes_.size() - 1;
    while (depth > pointer.depth && !scopes_[depth].conditional)
        --depth;
    return pure(type, cat("load ", type, ", ", pointer.typed(), ", ", alignment(type)), depth);
}

Value IrWriter::constant(const Value& pointer, Type type) {
    return pure(type, cat("load ", type, ", ", pointer.typed(), ", ", alignment(type)), pointer.depth);
}

Value IrWriter::load(const Value& pointer, Type type) {
    return emit(type, cat("load volatile ", type, ", ", pointer.typed(), ", ", alignment(type)));
}

Value IrWriter::gather(const Value& pointers, Type type, const Value& mask) {
    const Value lanes = splat(mask ? mask : integer(1, DType::boolean), type.lanes);
    const std::string name = pointers.type.lanes == 1 ? "masked.load" : "masked.gather";
    const Value aligned{cat(alignment(type), " ", pointers.name), pointers.type};
    return emit(type, call(to_string(type), name + suffix(type) + suffix(pointers.type),
                           {aligned, lanes, {"zeroinitializer", type}}));
}

void IrWriter::store(const Value& value, const Value& pointers) {
    if (pointers.type.lanes == 1) {
        emit(cat("store ", value.typed(), ", ", pointers.typed(), ", ", alignment(value.type)));
        return;
    }
    const Value aligned{cat(alignment(value.type), " ", pointers.name), pointers.type};
    emit(call("void", "masked.scatter" + suffix(value.type) + suffix(pointers.type),
              {value, aligned, splat(integer(1, DType::boolean), value.type.lanes)}));
}

void IrWriter::prefetch(const Value& pointer, int level) {
    emit(call("void", "prefetch.p0",
              {pointer, integer(0, DType::i32), integer(4 - level, DType::i32), integer(1, DType::i32)}));
}

std::size_t IrWriter::new_block() {
    blocks_.emplace_back();
    return blocks_.size() - 1;
}

std::size_t IrWriter::leave(std::size_t target) {
    const std::size_t last = scopes_.back().block;
    blocks_[last].terminator = "br label " + label(target);
    scopes_.pop_back();
    return last;
}

Values IrWriter::repeat(const Value& begin, const Value& end, const Values& initial, const Body& body) {
    const std::size_t before = scopes_.back().block;
    const std::size_t header = new_block();
    blocks_[before].terminator = "br label " + label(header);
    scopes_.push_back({header, false, {}});
    const std::size_t depth = scopes_.size() - 1;
    const Value counter = fresh({DType::i64}, depth);
    Values carried;
    for (const Value& value : initial)
        carried.push_back(fresh(value.type, depth));
    Values next = body(counter, carried);
    const Value stepped = next.front();
    next.erase(next.begin());
    const Value again = compare("slt", stepped, end);
    const std::size_t latch = scopes_.back().block;
    const auto phi = [&](const Value& value, const Value& first, const Value& later) {
        return cat("  ", value.name, " = phi ", value.type, " [", first.name, ", ", label(before), "], [", later.name,
                   ", ", label(latch), "]\n");
    };
    std::string phis = phi(counter, begin, stepped);
    for (std::size_t i = 0; i < next.size(); ++i) {
        phis += phi(carried[i], initial[i], next[i]);
        next[i].depth = depth - 1;
    }
    blocks_[header].text.insert(0, phis);
    const std::size_t after = new_block();
    blocks_[latch].terminator = cat("br ", again.typed(), ", label ", label(header), ", label ", label(after));
    scopes_.pop_back();
    scopes_.back().block = after;
    return next;
}

Values IrWriter::loop(const Value& begin, const Value& end, Int step, const Values& initial, const Body& body) {
    return repeat(begin, end, initial, [&](const Value& counter, const Values& carried) {
        Values next = body(counter, carried);
        next.insert(next.begin(), add(counter, step));
        return next;
    });
}

Values IrWriter::each(const Value& begin, const Value& end, Int step, const Values& initial, const Body& body) {
    return when(less(begin, end), initial, [&] { return loop(begin, end, step, initial, body); });
}

void IrWriter::each(const Value& begin, const Value& end, Int step, const std::function<void(const Value&)>& body) {
    when(less(begin, end), [&] { loop(begin, end, step, body); });
}

Values IrWriter::advance(const Value& begin, const Value& end, const Values& initial, const Body& body) {
    return when(less(begin, end), initial, [&] { return repeat(begin, end, initial, body); });
}

void IrWriter::loop(const Value& begin, const Value& end, Int step, const std::function<void(const Value&)>& body) {
    loop(begin, end, step, {}, [&](const Value& counter, const Values&) {
        body(counter);
        return Values();
    });
}

void IrWriter::when(const Value& condition, const std::function<void()>& body) {
    when(condition, {}, [&] {
        body();
        return Values();
    });
}

Values IrWriter::when(const Value& condition, const Values& otherwise, const std::function<Values()>& body) {
    if (const std::optional<Int> holds = condition.number())
        return *holds != 0 ? body() : otherwise;
    const std::size_t before = scopes_.back().block, inside = new_block(), after = new_block();
    blocks_[before].terminator = cat("br ", condition.typed(), ", label ", label(inside), ", label ", label(after));
    scopes_.push_back({inside, true, {}});
    Values results = body();
    const std::size_t last = leave(after);
    scopes_.back().block = after;
    for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = emit(results[i].type, cat("phi ", results[i].type, " [", results[i].name, ", ", label(last),
                                               "], [", otherwise[i].name, ", ", label(before), "]"));
    return results;
}

Value IrWriter::branch(const Value& condition, Type type, const std::function<Value()>& yes,
                       const std::function<Value()>& no) {
    const std::size_t first = new_block(), second = new_block(), after = new_block();
    blocks_[scopes_.back().block].terminator =
        cat("br ", condition.typed(), ", label ", label(first), ", label ", label(second));
    const auto side = [&](std::size_t block, const std::function<Value()>& body) {
        scopes_.push_back({block, true, {}});
        const Value result = splat(body(), type.lanes);
        return cat("[", result.name, ", ", label(leave(after)), "]");
    };
    const std::string from_first = side(first, yes);
    const std::string from_second = side(second, no);
    scopes_.back().block = after;
    return emit(type, cat("phi ", type, " ", from_first, ", ", from_second));
}

void IrWriter::fail_if(const Value& conditions, int code) {
    const Value failed = any(conditions);
    if (failed.number() == 0)
        return;
    const std::size_t exit = new_block(), after = new_block();
    blocks_[exit].terminator = cat("ret i32 ", code);
    blocks_[scopes_.back().block].terminator =
        cat("br ", failed.typed(), ", label ", label(exit), ", label ", label(after));
    scopes_.back().block = after;
}

} // namespace reweave::codegen
