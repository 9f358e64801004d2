#include "codegen/emitter.hpp"

#include "codegen/scalars.hpp"

#include <algorithm>

namespace reweave::codegen {
namespace {

using fusion::Kind;
using fusion::Primitive;
using fusion::Scalar;

/// A `bool` is a byte in memory, and a bit in a register.
DType stored_type(DType type) {
    return type == DType::boolean ? DType::u8 : type;
}

/// `at` for an operand that is broadcast.
Coordinates narrowed(Coordinates at, const Dims& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] == 1)
            at[axis] = 0;
    return at;
}

} // namespace

Emitter::Emitter(const fusion::Plan& plan, const fusion::Stage& stage)
    : plan(plan), program(plan.program), stage(stage), width(plan.options.machine.lanes),
      builder(plan.options.numerics >= Numerics::rounding) {}

StageCode Emitter::take() {
    code_.module = builder.finish();
    return std::move(code_);
}

Index Emitter::variable(const Value& value, Int count) {
    Index index = space_.variable(count);
    if (!index.terms.empty())
        variables_[index.terms[0].atom] = value;
    return index;
}

Index Emitter::lane(Int lanes) {
    if (!lanes_.contains(lanes))
        lanes_[lanes] = variable(Builder::ramp({DType::i64, lanes}, 1), lanes);
    return lanes_[lanes];
}

Int Emitter::lanes_of(const Index& index) const {
    Int lanes = 1;
    for (const Index::Term& term : index.terms) {
        const auto& atom = space_[term.atom];
        lanes = std::max(lanes, atom.divisor == 0 ? variables_.at(term.atom).type.lanes : lanes_of(atom.dividend));
    }
    return lanes;
}

Int Emitter::lanes_of(const Coordinates& at) const {
    Int lanes = 1;
    for (const Index& index : at)
        lanes = std::max(lanes, lanes_of(index));
    return lanes;
}

Value Emitter::atom_value(std::uint32_t atom) {
    const auto& definition = space_[atom];
    if (definition.divisor == 0)
        return variables_.at(atom);
    const Value dividend = value(definition.dividend);
    if (dividend.type.lanes == 1 || space_.bounds(definition.dividend).high > 0x7FFFFFFF)
        return builder.div(dividend, definition.divisor);
    // Vector units can multiply by the reciprocal only in 32 bits.
    const Value narrow = builder.convert("trunc", dividend, DType::u32);
    return builder.convert("zext", builder.binary("udiv", narrow, Builder::integer(definition.divisor, DType::u32)),
                           DType::i64);
}

Value Emitter::value(const Index& index) {
    Values terms;
    for (const Index::Term& term : index.terms)
        terms.push_back(builder.mul(atom_value(term.atom), term.scale));
    if (terms.empty())
        return Builder::integer(index.constant);
    // Outer terms first, so that their sums leave the inner loops.
    std::stable_sort(terms.begin(), terms.end(), [](const Value& a, const Value& b) {
        return std::pair(a.type.lanes, a.depth) < std::pair(b.type.lanes, b.depth);
    });
    Value sum = builder.add(terms[0], index.constant);
    for (std::size_t i = 1; i < terms.size(); ++i)
        sum = builder.add(sum, terms[i]);
    return sum;
}

void Emitter::for_vectors(const Value& begin, const Value& end, Int count, const VectorBody& body) {
    if (count >= width) {
        const Value first = builder.div(begin, width), last = builder.div(end, width);
        builder.when(builder.compare("slt", first, last), [&] {
            builder.loop(first, last, 1,
                         [&](const Value& vector) { body(variable(vector, count / width) * width, width); });
        });
    }
    if (count % width != 0) {
        const Value reaches = builder.compare("eq", end, Builder::integer(count));
        builder.when(builder.binary("and", reaches, builder.compare("slt", begin, end)),
                     [&] { body(count - count % width, count % width); });
    }
}

Value Emitter::taps_below(const Value& origin, Int dilation, Int count, Int limit) {
    const Value distance = builder.max(builder.sub(Builder::integer(limit), origin), Builder::integer(0));
    return builder.min(builder.div(builder.add(distance, dilation - 1), dilation), Builder::integer(count));
}

Value Emitter::base(TensorId id) {
    auto found = std::find(code_.inputs.begin(), code_.inputs.end(), id);
    if (found == code_.inputs.end())
        found = code_.inputs.insert(found, id);
    return builder.argument(first_input_slot + (found - code_.inputs.begin()));
}

Value Emitter::operand(std::size_t slot) {
    const fusion::Layout& view = stage.operands[slot];
    return builder.offset(base(view.home), Builder::integer(view.offset));
}

Value Emitter::scratch(Int bytes) {
    const Int start = code_.scratch_bytes;
    code_.scratch_bytes += fusion::round_up(bytes, 64);
    return builder.offset(builder.argument(scratch_slot), Builder::integer(start), DType::u8);
}

Value Emitter::address(TensorId id, const Value& start, const Coordinates& at) {
    const DType element = stored_type(program[id].dtype);
    const Index flat = fusion::dot(at, plan.layouts[id].strides);
    Index same, varying;
    for (const Index::Term& term : flat.terms) {
        Index single;
        single.terms = {term};
        (lanes_of(single) > 1 ? varying : same).terms.push_back(term);
    }
    Value first = builder.offset(same.terms.empty() ? start : builder.offset(start, value(same), element),
                                 flat.constant, element);
    const Int lanes = lanes_of(varying);
    if (lanes == 1 || varying == lane(lanes))
        return first;
    ++scattered_;
    const auto [low, high] = space_.bounds(varying);
    const Value offsets = value(varying);
    const bool is_near = low > -(Int{1} << 28) && high < (Int{1} << 28);
    return builder.offset(first, is_near ? builder.convert("trunc", offsets, DType::i32) : offsets, element);
}

Value Emitter::load(TensorId id, const Coordinates& at) {
    const Primitive& tensor = program[id];
    if (tensor.kind == Kind::constant && tensor.size() == 1)
        return is_float(tensor.dtype) ? Builder::real(tensor.constant.double_at(0), tensor.dtype)
                                      : Builder::integer(tensor.constant.int_at(0), tensor.dtype);
    Value pointer = address(id, base(id), at);
    Type type{stored_type(tensor.dtype), lanes_of(fusion::dot(at, plan.layouts[id].strides))};
    bool inside = true;
    for (std::size_t axis = 0; mask_ && axis < at.size(); ++axis)
        inside = inside && space_.bounds(at[axis]).low >= 0 && space_.bounds(at[axis]).high < tensor.shape[axis];
    if (!inside && type.lanes == 1) {
        type.lanes = mask_.type.lanes;
        pointer = builder.splat(pointer, type.lanes);
    }
    const Value loaded = inside && pointer.type.lanes == 1 ? builder.read(pointer, type)
                                                           : builder.gather(pointer, type, inside ? Value() : mask_);
    return cast(builder, loaded, type.element, tensor.dtype);
}

void Emitter::store(const Value& result, const Coordinates& at) {
    const DType type = program[stage.root].dtype;
    const Int lanes = lanes_of(fusion::dot(at, plan.layouts[stage.root].strides));
    builder.store(builder.splat(cast(builder, result, type, stored_type(type)), lanes),
                  address(stage.root, builder.argument(output_slot), at));
}

Value Emitter::pull(TensorId id, const Coordinates& at) {
    known_.clear();
    return id == stage.root ? compute(id, at) : evaluate(id, at);
}

Value Emitter::evaluate(TensorId id, const Coordinates& at) {
    for (const Known& known : known_)
        if (known.id == id && known.at == at)
            return known.value;
    Value result = plan.stored[id] ? load(id, at) : compute(id, at);
    known_.push_back({id, at, result});
    return result;
}

Value Emitter::compute(TensorId id, const Coordinates& at) {
    const Primitive& primitive = program[id];
    switch (primitive.kind) {
    case Kind::map: return map(id, at);
    case Kind::pad: return pad(id, at);
    case Kind::concat: return concat(id, at, 0, primitive.operands.size(), 0);
    case Kind::gather: return gather(id, at);
    default: return evaluate(primitive.operands[0], space_.source(program, id, at));
    }
}

void Emitter::check(const Value& failed, TensorId id, const char* cause) {
    code_.failures.push_back({program[id].node, cause});
    builder.fail_if(mask_ ? builder.binary("and", failed, mask_) : failed, static_cast<int>(code_.failures.size()));
}

Value Emitter::map(TensorId id, const Coordinates& at) {
    const Primitive& primitive = program[id];
    const Scalar function = primitive.function;
    Values operands;
    for (const TensorId operand : primitive.operands)
        operands.push_back(evaluate(operand, narrowed(at, program[operand].shape)));
    const DType type = program[primitive.operands.back()].dtype;
    if (function == Scalar::cast)
        return cast(builder, operands[0], type, primitive.dtype);
    if (!is_float(type) && (function == Scalar::div || function == Scalar::mod || function == Scalar::rem))
        check(builder.compare("eq", operands[1], Builder::integer(0, type)), id, "integer division by zero");
    return apply(builder, function, type, operands);
}

Value Emitter::choose(const Value& condition, Type type, const std::function<Value()>& yes,
                      const std::function<Value()>& no) {
    const Value outer = mask_;
    const auto side = [&](const std::function<Value()>& body, const Value& holds) {
        const auto before = static_cast<std::ptrdiff_t>(known_.size());
        if (holds)
            mask_ = outer ? builder.binary("and", outer, holds) : holds;
        Value result = body();
        mask_ = outer;
        known_.erase(known_.begin() + before, known_.end());
        return result;
    };
    if (condition.type.lanes == 1) {
        type.lanes = std::max(type.lanes, outer.type.lanes);
        return builder.branch(condition, type, [&] { return side(yes, {}); }, [&] { return side(no, {}); });
    }
    const Value first = side(yes, condition);
    return builder.select(condition, first,
                          side(no, builder.binary("xor", condition, Builder::integer(1, DType::boolean))));
}

Value Emitter::pad(TensorId id, const Coordinates& at) {
    const Primitive& primitive = program[id];
    const Dims& shape = program[primitive.operands[0]].shape;
    Coordinates inner = at;
    // Tests that are the same for all lanes become a branch, and the others a mask.
    Value same, varying;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
        inner[axis] = at[axis] - primitive.starts[axis];
        if (primitive.starts[axis] <= 0 && primitive.shape[axis] - primitive.starts[axis] <= shape[axis])
            continue;
        const Value inside = builder.compare("ult", value(inner[axis]), Builder::integer(shape[axis]));
        Value& all = inside.type.lanes == 1 ? same : varying;
        all = all ? builder.binary("and", all, inside) : inside;
    }
    const Type type{primitive.dtype, lanes_of(at)};
    const auto data = [&] { return evaluate(primitive.operands[0], inner); };
    const auto fill = [&] { return evaluate(primitive.operands[1], {}); };
    const auto masked = [&] { return varying ? choose(varying, type, data, fill) : data(); };
    return same ? choose(same, type, masked, fill) : masked();
}

// A binary search among the pieces [first, last), the first of which begins at `start`.
Value Emitter::concat(TensorId id, const Coordinates& at, std::size_t first, std::size_t last, Int start) {
    const Primitive& primitive = program[id];
    const Index& position = at[primitive.axis];
    if (last - first == 1) {
        Coordinates inner = at;
        inner[primitive.axis] = position - start;
        return evaluate(primitive.operands[first], inner);
    }
    const std::size_t middle = (first + last) / 2;
    Int boundary = start;
    for (std::size_t piece = first; piece < middle; ++piece)
        boundary += program[primitive.operands[piece]].shape[primitive.axis];
    const auto before = [&] { return concat(id, at, first, middle, start); };
    const auto after = [&] { return concat(id, at, middle, last, boundary); };
    const Index side = space_.divide(position, boundary); // loses the lanes if no vector straddles it
    const auto [low, high] = space_.bounds(side);
    if (high <= 0 || low > 0)
        return high <= 0 ? before() : after();
    const Value is_before = lanes_of(side) == 1 ? builder.compare("sle", value(side), Builder::integer(0))
                                                : builder.compare("slt", value(position), Builder::integer(boundary));
    return choose(is_before, {primitive.dtype, lanes_of(at)}, before, after);
}

Value Emitter::gather(TensorId id, const Coordinates& at) {
    const Primitive& primitive = program[id];
    const Dims& shape = program[primitive.operands[0]].shape;
    Coordinates inner;
    std::size_t next = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (primitive.axes[axis] >= 0) {
            inner.push_back(at[primitive.axes[axis]]);
            continue;
        }
        const Primitive& indices = program[primitive.operands[next]];
        const Value given =
            cast(builder, evaluate(primitive.operands[next++], narrowed(at, indices.shape)), indices.dtype, DType::i64);
        const Value zero = Builder::integer(0);
        const Value wrapped =
            builder.select(builder.compare("slt", given, zero), builder.add(given, shape[axis]), given);
        const Value outside = builder.compare("uge", wrapped, Builder::integer(shape[axis]));
        check(outside, id, "an index is out of range");
        // The load may be lifted above the check.
        inner.push_back(variable(builder.select(outside, zero, wrapped), shape[axis]));
    }
    return evaluate(primitive.operands[0], inner);
}

Coordinates Emitter::advance(TensorId next, const std::map<TensorId, Coordinates>& places) {
    const Primitive& primitive = program[next];
    const TensorId from = *std::find_if(primitive.operands.begin(), primitive.operands.end(),
                                        [&](TensorId operand) { return places.contains(operand); });
    const Coordinates& at = places.at(from);
    if (primitive.kind == Kind::reshape)
        return space_.unflatten(fusion::dot(at, fusion::dense_strides(program[from].shape)), primitive.shape);
    Coordinates moved = at;
    for (std::size_t axis = 0; primitive.kind == Kind::transpose && axis < at.size(); ++axis)
        moved[axis] = at[primitive.axes[axis]];
    return moved;
}

void Emitter::finish(const Value& result, const Coordinates& at) {
    std::map<TensorId, Coordinates> places{{stage.anchor, narrowed(at, program[stage.anchor].shape)}};
    std::map<TensorId, Value> values{{stage.anchor, result}};
    known_ = {{stage.anchor, places[stage.anchor], result}};
    for (const TensorId id : stage.epilogue) {
        Coordinates here = advance(id, places);
        values[id] = program[id].kind == Kind::map ? map(id, here) : values[program[id].operands[0]];
        known_.push_back({id, here, values[id]});
        places[id] = std::move(here);
    }
    store(values[stage.root], places[stage.root]);
}

void Emitter::anticipate(const Coordinates& at) {
    std::map<TensorId, Coordinates> places{{stage.anchor, at}};
    for (const TensorId id : stage.epilogue) {
        Coordinates here = advance(id, places);
        for (const TensorId operand : program[id].operands)
            if (plan.stored[operand] && program[operand].shape == program[id].shape && program[id].size() > 1)
                builder.prefetch(address(operand, base(operand), here));
        places[id] = std::move(here);
    }
    builder.prefetch(address(stage.root, builder.argument(output_slot), places[stage.root]));
}

StageCode generate(const fusion::Plan& plan, const fusion::Stage& stage, bool banded) {
    Emitter emitter(plan, stage);
    if (stage.anchor == fusion::no_tensor) {
        generate_loop(emitter, banded);
        return emitter.take();
    }
    const Primitive& anchor = plan.program[stage.anchor];
    switch (anchor.kind) {
    case Kind::reduce: generate_reduction(emitter); break;
    case Kind::normalize: generate_normalization(emitter); break;
    case Kind::window: generate_window(emitter); break;
    default: (anchor.window.tile.empty() ? generate_contraction : generate_winograd)(emitter);
    }
    return emitter.take();
}

} // namespace reweave::codegen
