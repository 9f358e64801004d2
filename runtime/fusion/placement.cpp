#include "fusion/placement.hpp"

#include "fusion/index.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

/// Rows this far apart fall in the same sets of the cache, and a register tile reads up to 16.
constexpr Int conflict_period = 512, cache_line = 16;

class Placer {
  public:
    explicit Placer(const Program& program)
        : program_(program), users_(program.users()), dense_(program.size()), inside_(program.size()) {
        result_.pinned.resize(program.size());
        result_.assembled.resize(program.size());
        for (TensorId id = 0; id < program.size(); ++id) {
            result_.layouts.push_back({id, 0, dense_strides(program[id].shape)});
            if (std::ranges::any_of(program[id].symbols, [](Int symbol) { return symbol >= 0; }))
                definers_.push_back(id);
        }
    }

    Placement run(Fusion fusion) {
        pin_boundaries();
        for (TensorId id = 0; id < program_.size(); ++id)
            spread_rows(id);
        // Last first: a later concatenation often holds all of an earlier one.
        for (TensorId id = program_.size(); fusion == Fusion::full && id-- > 0;)
            if (program_[id].kind == Kind::concat && !adopt(id))
                assemble(id);
        return std::move(result_);
    }

  private:
    void pin_dense(TensorId id, const char* reason) {
        result_.pinned[id] = reason;
        dense_[id] = true;
    }

    void pin_boundaries() {
        for (TensorId id = 0; id < program_.size(); ++id) {
            const Primitive& primitive = program_[id];
            if (primitive.is_source() || primitive.kind >= Kind::external)
                pin_dense(id, "it runs on the reference engine");
            if (primitive.kind == Kind::attention || primitive.kind == Kind::recurrent ||
                primitive.kind == Kind::scatter || primitive.norm == Norm::blocks)
                pin_dense(id, "its kernel takes no epilogue");
            if (primitive.is_outside())
                for (const TensorId operand : primitive.operands)
                    pin_dense(program_.unshaped(operand), "the reference engine reads it");
        }
        for (const Program::Output& output : program_.outputs)
            pin_dense(output.tensor, "it is an output");
    }

    void spread_rows(TensorId id) {
        const Primitive& primitive = program_[id];
        const Size columns = primitive.columns();
        if (dense_[id] || !columns.is_known() || columns.value() % conflict_period != 0 ||
            primitive.count < 8.0 * columns.value())
            return;
        for (const TensorId user : users_[id])
            if (program_[user].kind == Kind::reshape && !exact_div(columns, program_[user].columns()))
                return;
        Sizes padded = primitive.shape;
        padded.back() = columns + cache_line;
        result_.layouts[id].strides = dense_strides(padded);
    }

    /// Makes a concatenation a view, if its pieces already lie side by side.
    bool adopt(TensorId id) {
        const Primitive& concat = program_[id];
        if (dense_[id] || inside_[id])
            return false;
        const Layout first = result_.layouts[concat.operands[0]];
        Size offset = first.offset;
        for (const TensorId piece : concat.operands) {
            const Layout& layout = result_.layouts[piece];
            if (!inside_[piece] || layout.home != first.home || layout.offset != offset)
                return false;
            offset = offset + program_[piece].shape[concat.axis] * first.strides[concat.axis];
        }
        result_.layouts[id] = first;
        result_.assembled[id] = inside_[id] = true;
        result_.pinned[id] = "it is a concatenation";
        return true;
    }

    /// Whether the piece is likely to end the epilogue of an anchor, and so be written anyway.
    [[nodiscard]] bool is_written_anyway(TensorId id) const {
        for (int depth = 0; depth < 16 && program_[id].kind == Kind::map; ++depth) {
            const auto& operands = program_[id].operands;
            id = *std::max_element(operands.begin(), operands.end(),
                                   [&](TensorId a, TensorId b) { return program_[a].count < program_[b].count; });
        }
        return program_[id].is_anchor() || program_[id].kind == Kind::concat;
    }

    void assemble(TensorId id) {
        const Primitive& concat = program_[id];
        std::size_t copies = 0;
        for (const TensorId piece : concat.operands) {
            if (dense_[piece] || inside_[piece] ||
                std::count(concat.operands.begin(), concat.operands.end(), piece) > 1)
                return;
            // Its place must be known when it is written.
            const TensorId whole = result_.layouts[id].home;
            if (const auto next = std::ranges::lower_bound(definers_, piece); next != definers_.end() && *next < whole)
                return;
            copies += is_written_anyway(piece) ? 0 : 1;
        }
        if (copies > 1 || copies == concat.operands.size())
            return;
        Layout layout = result_.layouts[id];
        for (const TensorId piece : concat.operands) {
            result_.layouts[piece] = layout;
            result_.pinned[piece] = "it is written into a concatenation";
            inside_[piece] = true;
            layout.offset = layout.offset + program_[piece].shape[concat.axis] * layout.strides[concat.axis];
        }
        result_.assembled[id] = true;
        result_.pinned[id] = "it is a concatenation";
    }

    const Program& program_;
    std::vector<std::vector<TensorId>> users_;
    /// Must be row-major in a buffer of its own; lies within another tensor.
    std::vector<bool> dense_, inside_;
    /// The primitives that give symbols their values.
    std::vector<TensorId> definers_;
    Placement result_;
};

} // namespace

Placement place(const Program& program, const Options& options) {
    return Placer(program).run(options.fusion);
}

bool is_packable(const Program& program, const Primitive& anchor, const Layout& view) {
    const Sizes& shape = program[anchor.operands[1]].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (!shape[axis].is_known() && (view.strides[axis] != 0 || axis + 2 >= shape.size()))
            return false;
    return program[view.home].kind == Kind::constant && view.offset.is_known() && are_known(view.strides);
}

std::optional<Layout> as_strides(const Program& program, const std::vector<Layout>& layouts, TensorId id,
                                 TensorId base) {
    IndexSpace space;
    Coordinates at;
    std::vector<std::size_t> axis_of_atom;
    for (const Size& size : program[id].shape) {
        if (size != 1)
            axis_of_atom.push_back(at.size());
        at.push_back(space.variable(size));
    }
    Layout layout{base, 0, Sizes(at.size())};
    for (; id != base; id = program[id].operands[0])
        at = space.source(program, id, at);
    const Index address = space.dot(at, layouts[base].strides);
    for (const Index::Term& term : address.terms) {
        if (term.atom >= axis_of_atom.size())
            return std::nullopt;
        layout.strides[axis_of_atom[term.atom]] = term.scale;
    }
    layout.offset = address.constant;
    return layout;
}

} // namespace reweave::fusion
