#include "codegen/emitter.hpp"

#include "codegen/scalars.hpp"

#include <algorithm>
#include <utility>

namespace reweave::codegen {
namespace {

using fusion::Kind;
using fusion::Primitive;
using fusion::Scalar;

/// `at` for an operand that is broadcast.
Coordinates narrowed(Coordinates at, const Sizes& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] == 1)
            at[axis] = 0;
    return at;
}

} // namespace

Emitter::Emitter(const fusion::Plan& plan, const fusion::Stage& stage)
    : plan(plan), program(plan.program), stage(stage), width(plan.options.machine.lanes),
      builder(plan.options.numerics >= Numerics::rounding, plan.options.machine.fma) {}

StageCode Emitter::take() {
    code_.module = builder.finish();
    return std::move(code_);
}

Index Emitter::variable(const Value& value, const Size& count) {
    Index index = space_.variable(count);
    if (!index.terms.empty())
        variables_[index.terms[0].atom] = value;
    return index;
}

Index Emitter::lane(Int lanes) {
    if (!lanes_.contains(lanes))
        lanes_[lanes] = variable(IrWriter::ramp({DType::i64, lanes}, 1), lanes);
    return lanes_[lanes];
}

Int Emitter::lanes_of(const Index& index) {
    Int lanes = 1;
    for (const Index::Term& term : index.terms) {
        if (!atom_lanes_.contains(term.atom)) {
            const auto found = variables_.find(term.atom);
            const Int own = found != variables_.end() ? found->second.type.lanes : lanes_of(space_[term.atom].dividend);
            atom_lanes_[term.atom] = own;
        }
        lanes = std::max(lanes, atom_lanes_[term.atom]);
    }
    return lanes;
}

Int Emitter::lanes_of(const Coordinates& at) {
    Int lanes = 1;
    for (const Index& index : at)
        lanes = std::max(lanes, lanes_of(index));
    return lanes;
}

bool Emitter::is_within(const Index& index, unsigned bits) const {
    return space_.is_at_least(index, 1 - (Int{1} << bits)) && space_.is_below(index, Int{1} << bits);
}

Value Emitter::number(std::size_t place) {
    const Value numbers = builder.argument(numbers_slot);
    return builder.constant(builder.offset(numbers, IrWriter::integer(static_cast<Int>(place)), DType::i64),
                            {DType::i64});
}

Value Emitter::size(const Size& size) {
    if (size.is_known())
        return IrWriter::integer(size.value());
    auto found = std::ranges::find(code_.sizes, size);
    if (found == code_.sizes.end())
        found = code_.sizes.insert(found, size);
    return number(first_size_number + (found - code_.sizes.begin()));
}

Value Emitter::quotient(const fusion::IndexSpace::Atom& atom, const Value& dividend) {
    const Value divisor = size(atom.divisor);
    if (!space_.is_at_least(atom.dividend, 0)) { // floor(x / d) is ~(~x / d) for a negative x
        const Value sign = builder.binary("ashr", dividend, IrWriter::integer(63));
        return builder.binary("xor", builder.div(builder.binary("xor", dividend, sign), divisor), sign);
    }
    if (dividend.type.lanes == 1 || !is_within(atom.dividend, 31) || !is_within(atom.divisor, 31))
        return builder.div(dividend, divisor);
    // Vector units can multiply by the reciprocal only in 32 bits.
    const Value narrow =
        builder.div(builder.convert("trunc", dividend, DType::u32), builder.convert("trunc", divisor, DType::u32));
    return builder.convert("zext", narrow, DType::i64);
}

Value Emitter::atom_value(std::uint32_t number, AtomValues& known) {
    using AtomKind = fusion::IndexSpace::Atom::Kind;
    const auto& atom = space_[number];
    if (atom.kind == AtomKind::variable)
        return variables_.at(number);
    if (const auto found = known.find(number); found != known.end())
        return found->second;
    const Value dividend = value(atom.dividend, known);
    Value result = quotient(atom, dividend);
    if (atom.kind == AtomKind::remainder)
        result = builder.sub(dividend, builder.mul(result, size(atom.divisor)));
    return known[number] = result;
}

Value Emitter::value(const Index& index) {
    AtomValues known;
    return value(index, known);
}

Value Emitter::value(const Index& index, AtomValues& known) {
    Values terms;
    for (const Index::Term& term : index.terms) {
        const Value atom = atom_value(term.atom, known);
        terms.push_back(builder.mul(atom, size(term.scale)));
    }
    // Outer terms first, so that their sums leave the inner loops.
    std::stable_sort(terms.begin(), terms.end(), [](const Value& a, const Value& b) {
        return std::pair(a.type.lanes, a.depth) < std::pair(b.type.lanes, b.depth);
    });
    Value sum = size(index.constant);
    for (const Value& term : terms)
        sum = builder.add(term, sum);
    return sum;
}

void Emitter::for_vectors(const Value& begin, const Value& end, const Size& count, const VectorBody& body, Int lanes) {
    lanes = lanes > 0 ? lanes : width;
    const Size vectors = floor_div(count, lanes);
    const Value last = builder.div(end, lanes);
    if (vectors != 0)
        builder.each(builder.div(begin, lanes), last, 1,
                     [&](const Value& vector) { body(variable(vector, vectors) * lanes, lanes); });
    if (exact_div(count, lanes))
        return;
    if (!count.is_known()) {
        builder.each(builder.max(begin, builder.mul(last, lanes)), end, 1,
                     [&](const Value& element) { body(variable(element, count), 1); });
        return;
    }
    builder.when(builder.compare("eq", end, size(count)), [&] {
        builder.when(builder.less(begin, end), [&] { body(vectors * lanes, count.value() % lanes); });
    });
}

Value Emitter::taps_below(const Value& origin, Int dilation, Int count, const Size& limit) {
    const Value distance = builder.max(builder.sub(size(limit), origin), IrWriter::integer(0));
    return builder.min(builder.div(builder.add(distance, dilation - 1), dilation), IrWriter::integer(count));
}

Value Emitter::base(TensorId id) {
    auto found = std::find(code_.inputs.begin(), code_.inputs.end(), id);
    if (found == code_.inputs.end())
        found = code_.inputs.insert(found, id);
    return builder.argument(first_input_slot + (found - code_.inputs.begin()));
}

Value Emitter::operand(std::size_t slot) {
    const fusion::Layout& view = stage.operands[slot];
    return builder.offset(base(view.home), size(view.offset), program[view.home].dtype);
}

Value Emitter::scratch(const Size& bytes) {
    const Size start = std::exchange(code_.scratch_bytes, code_.scratch_bytes + fusion::ceil_div(bytes, 64) * 64);
    return builder.offset(builder.argument(scratch_slot), size(start), DType::u8);
}

Value Emitter::scratch_by_lines(const Size& bytes) {
    code_.scratch_per_line = bytes;
    return scratch(0);
}

Value Emitter::address(TensorId id, const Value& start, const Coordinates& at) {
    const DType element = stored_type(program[id].dtype);
    const Index flat = dot(at, plan.layouts[id].strides);
    Index same, varying;
    for (const Index::Term& term : flat.terms) {
        Index single;
        single.terms = {term};
        (lanes_of(single) > 1 ? varying : same).terms.push_back(term);
    }
    const Int displacement = flat.constant.is_known() ? flat.constant.value() : 0;
    same.constant = flat.constant - displacement;
    Value first =
        builder.offset(same == 0 ? start : builder.offset(start, value(same), element), displacement, element);
    const Int lanes = lanes_of(varying);
    if (lanes == 1 || varying == lane(lanes))
        return first;
    ++scattered_;
    const Value offsets = value(varying);
    const bool is_near = is_within(varying, 28);
    return builder.offset(first, is_near ? builder.convert("trunc", offsets, DType::i32) : offsets, element);
}

std::optional<Int> Emitter::in_lane(const Index& index, Int lane) {
    using AtomKind = fusion::IndexSpace::Atom::Kind;
    if (!index.constant.is_known())
        return std::nullopt;
    Int sum = index.constant.value();
    for (const Index::Term& term : index.terms) {
        const auto& atom = space_[term.atom];
        std::optional<Int> own;
        if (atom.kind == AtomKind::variable) {
            const auto is_it = [&](const auto& entry) {
                return !entry.second.terms.empty() && entry.second.terms[0].atom == term.atom;
            };
            own = std::ranges::any_of(lanes_, is_it) ? std::optional(lane) : std::nullopt;
        } else if (own = in_lane(atom.dividend, lane); own && *own >= 0 && atom.divisor.is_known()) {
            own = atom.kind == AtomKind::quotient ? *own / atom.divisor.value() : *own % atom.divisor.value();
        } else {
            own.reset();
        }
        if (!own || !term.scale.is_known())
            return std::nullopt;
        sum += *own * term.scale.value();
    }
    return sum;
}

Value Emitter::load_in_runs(TensorId id, const Index& flat, Type type) {
    constexpr std::size_t most_runs = 3;
    Index same = flat.constant, varying;
    for (const Index::Term& term : flat.terms) {
        Index single;
        single.terms = {term};
        (lanes_of(single) > 1 ? varying : same).terms.push_back(term);
    }
    Dims places;
    for (Int lane = 0; lane < type.lanes; ++lane) {
        const std::optional<Int> place = in_lane(varying, lane);
        if (!place)
            return {};
        places.push_back(*place);
    }
    // Each run reaches from one element to another, so it lies within the tensor.
    std::vector<std::pair<Int, Int>> runs;
    for (const Int place : std::set(places.begin(), places.end())) {
        if (runs.empty() || place >= runs.back().first + type.lanes)
            runs.emplace_back(place, 0);
        runs.back().second = place - runs.back().first + 1;
    }
    if (runs.size() > most_runs || 2 * runs.size() > places.size())
        return {};
    const Value start = builder.offset(base(id), value(same), type.element);
    Value result;
    for (const auto& [first, count] : runs) {
        const Value run =
            builder.widen(builder.read(builder.offset(start, first, type.element), {type.element, count}), type.lanes);
        Dims picks = fusion::iota(places.size());
        for (Int& pick : picks)
            pick = places[pick] >= first && places[pick] < first + count ? type.lanes + places[pick] - first : pick;
        result = builder.shuffle(result ? result : run, run, picks);
    }
    --scattered_; // `address` has counted it
    return result;
}

Value Emitter::load(TensorId id, const Coordinates& at) {
    const Primitive& tensor = program[id];
    if (tensor.kind == Kind::constant && tensor.size == 1 && fusion::is_half(tensor.dtype))
        return IrWriter::integer(tensor.constant.data<std::uint16_t>()[0], tensor.dtype);
    if (tensor.kind == Kind::constant && tensor.size == 1)
        return is_float(tensor.dtype) ? IrWriter::real(tensor.constant.double_at(0), tensor.dtype)
                                      : IrWriter::integer(tensor.constant.int_at(0), tensor.dtype);
    Value pointer = address(id, base(id), at);
    Type type{stored_type(tensor.dtype), lanes_of(dot(at, plan.layouts[id].strides))};
    bool inside = true;
    for (std::size_t axis = 0; mask_ && axis < at.size(); ++axis)
        inside = inside && ir::is_at_most(1, tensor.shape[axis]) && space_.is_at_least(at[axis], 0) &&
                 space_.is_below(at[axis], tensor.shape[axis]);
    if (inside && pointer.type.lanes > 1)
        if (const Value joined = load_in_runs(id, dot(at, plan.layouts[id].strides), type))
            return cast(builder, joined, type.element, tensor.dtype);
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
    const Int lanes = lanes_of(dot(at, plan.layouts[stage.root].strides));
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
    case Kind::gather: return evaluate(primitive.operands[0], indexed(id, 1, at));
    case Kind::iota: return value(at[primitive.axis]);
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
    // The sums of a window over bytes are whole, and need no saturation.
    if (const Primitive& source = program[primitive.operands[0]];
        function == Scalar::cast && primitive.dtype == DType::i32 && source.kind == Kind::window &&
        program[source.operands[0]].dtype == DType::u8)
        return builder.convert("fptosi", operands[0], DType::i32);
    if (function == Scalar::cast)
        return cast(builder, operands[0], type, primitive.dtype);
    if (!is_float(type) && (function == Scalar::div || function == Scalar::mod || function == Scalar::rem))
        check(builder.compare("eq", operands[1], IrWriter::integer(0, type)), id, "integer division by zero");
    if (primitive.rounds_each_step && is_float(type) && (function == Scalar::add || function == Scalar::mul))
        return builder.binary(function == Scalar::add ? "fadd" : "fmul", operands[0], operands[1]);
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
                          side(no, builder.binary("xor", condition, IrWriter::integer(1, DType::boolean))));
}

Value Emitter::pad(TensorId id, const Coordinates& at) {
    const Primitive& primitive = program[id];
    const Sizes& shape = program[primitive.operands[0]].shape;
    Coordinates inner = at;
    // Tests that are the same for all lanes become a branch, and the others a mask.
    Value same, varying;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
        inner[axis] = at[axis] - primitive.starts[axis];
        if (ir::is_at_most(primitive.starts[axis], 0) &&
            ir::is_at_most(primitive.shape[axis] - primitive.starts[axis], shape[axis]))
            continue;
        const Value inside = builder.compare("ult", value(inner[axis]), size(shape[axis]));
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
Value Emitter::concat(TensorId id, const Coordinates& at, std::size_t first, std::size_t last, const Size& start) {
    const Primitive& primitive = program[id];
    const Index& position = at[primitive.axis];
    if (last - first == 1) {
        Coordinates inner = at;
        inner[primitive.axis] = position - start;
        return evaluate(primitive.operands[first], inner);
    }
    const std::size_t middle = (first + last) / 2;
    Size boundary = start;
    for (std::size_t piece = first; piece < middle; ++piece)
        boundary = boundary + program[primitive.operands[piece]].shape[primitive.axis];
    const auto before = [&] { return concat(id, at, first, middle, start); };
    const auto after = [&] { return concat(id, at, middle, last, boundary); };
    if (space_.is_below(position, boundary) || space_.is_at_least(position, boundary))
        return space_.is_below(position, boundary) ? before() : after();
    // The quotient loses the lanes if no vector straddles the boundary.
    const Index side = boundary.is_known() ? space_.divide(position, boundary).quotient : position;
    const Value is_before = boundary.is_known() && lanes_of(side) == 1 ? builder.less(value(side), IrWriter::integer(1))
                                                                       : builder.less(value(position), size(boundary));
    return choose(is_before, {primitive.dtype, lanes_of(at)}, before, after);
}

Coordinates Emitter::indexed(TensorId id, std::size_t first, const Coordinates& at) {
    const Primitive& primitive = program[id];
    const Sizes& shape = program[primitive.operands[0]].shape;
    Coordinates inner;
    std::size_t next = first;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (primitive.axes[axis] >= 0) {
            inner.push_back(at[primitive.axes[axis]]);
            continue;
        }
        const Primitive& indices = program[primitive.operands[next]];
        const Value given =
            cast(builder, evaluate(primitive.operands[next++], narrowed(at, indices.shape)), indices.dtype, DType::i64);
        const Value zero = IrWriter::integer(0);
        const Value wrapped =
            builder.select(builder.compare("slt", given, zero), builder.add(given, size(shape[axis])), given);
        const Value outside = builder.compare("uge", wrapped, size(shape[axis]));
        check(outside, id, "an index is out of range");
        // The load may be lifted above the check.
        inner.push_back(variable(builder.select(outside, zero, wrapped), shape[axis]));
    }
    return inner;
}

Coordinates Emitter::advance(TensorId next, const std::map<TensorId, Coordinates>& places) {
    const Primitive& primitive = program[next];
    const TensorId from = *std::find_if(primitive.operands.begin(), primitive.operands.end(),
                                        [&](TensorId operand) { return places.contains(operand); });
    const Coordinates& at = places.at(from);
    if (primitive.kind == Kind::reshape)
        return space_.unflatten(dot(at, fusion::dense_strides(program[from].shape)), primitive.shape);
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

void Emitter::anticipate_pull(TensorId id, const Coordinates& at) {
    if (plan.stored[id]) {
        builder.prefetch(address(id, base(id), at));
        return;
    }
    for (const TensorId operand : program[id].operands)
        if (program[id].kind == Kind::map && program[operand].shape == program[id].shape)
            return anticipate_pull(operand, at);
}

void Emitter::anticipate(const Coordinates& at) {
    std::map<TensorId, Coordinates> places{{stage.anchor, at}};
    for (const TensorId id : stage.epilogue) {
        Coordinates here = advance(id, places);
        for (const TensorId operand : program[id].operands)
            if (plan.stored[operand] && program[operand].shape == program[id].shape && program[id].size != 1)
                builder.prefetch(address(operand, base(operand), here));
        places[id] = std::move(here);
    }
    builder.prefetch(address(stage.root, builder.argument(output_slot), places[stage.root]));
}

} // namespace reweave::codegen
