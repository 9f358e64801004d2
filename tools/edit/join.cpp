// Joins two models by copying both into a new graph, inferring as it goes.
//
// Each model has its own scope of names, for values and for dimensions. A named dimension of the second
// becomes whatever meets it at the seam; a number there fixes a named dimension of the first.
#include "io/io.hpp"
#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/edit/wiring.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::editing {
namespace {

using ir::Graph;
using ir::ValueId;
using Sizes = std::map<std::string, ir::Dim, std::less<>>;
using NameSet = std::set<std::string>;

/// Takes `stem`, or else `stem` with the first number that makes it free.
std::string claim(NameSet& taken, const std::string& stem) {
    std::string name = stem;
    for (int number = 1; !taken.insert(name).second; ++number)
        name = cat(stem, '_', number);
    return name;
}

NameSet value_names(const Graph& graph) {
    NameSet names;
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index)
        names.insert(graph[ValueId{index}].name);
    for (const Graph::Output& output : graph.outputs())
        names.insert(output.name);
    return names;
}

NameSet dimension_names(const Graph& graph) {
    NameSet names;
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index)
        for (const ir::Dim& dim : graph[ValueId{index}].facts.shape.dims())
            if (const auto name = dim.name())
                names.insert(*name);
    return names;
}

/// One of the two models, on its way into the new graph.
struct Part {
    explicit Part(const Graph& graph) : source(graph), copies(graph.value_limit()) {}

    const Graph& source;
    /// By value of `source`.
    std::vector<ValueId> copies;
    /// What its named dimensions and its values are called in the new graph, where that differs.
    Sizes sizes;
    std::map<std::string, std::string> names;

    [[nodiscard]] std::string name(const std::string& own) const {
        const auto at = names.find(own);
        return at != names.end() ? at->second : own;
    }

    /// The type alone. Unknown sizes are keyed anew, or those of the two models might compare equal.
    [[nodiscard]] ir::Facts type_of(ValueId value, std::uint64_t key) const {
        const ir::Facts& facts = source[value].facts;
        std::vector<ir::Dim> dims = facts.shape.dims();
        for (std::size_t axis = 0; axis < dims.size(); ++axis) {
            const std::optional<std::string> symbol = dims[axis].name();
            if (symbol && sizes.contains(*symbol))
                dims[axis] = sizes.at(*symbol);
            else if (!symbol && !dims[axis].is_known())
                dims[axis] = ir::Dim::unknown(mix(key, axis));
        }
        ir::Facts type =
            ir::Facts::tensor(facts.dtype, facts.shape.has_rank() ? ir::Shape(dims) : ir::Shape::unranked(key));
        type.kind = facts.kind;
        type.identity = key;
        return type;
    }
};

class Joiner {
  public:
    Joiner(const ir::Model& first, const ir::Model& second, const Seam& seam, Names& notes)
        : first_(first.graph), second_(second.graph), opsets_(first), seam_(seam), notes_(notes),
          feeders_(wire(first.graph, second.graph, seam)), feeding_(feeders_.begin(), feeders_.end()),
          kept_(seam.kept.begin(), seam.kept.end()) {}

    Graph run() {
        find_sources();
        fix_sizes();
        separate_names();
        for (const ValueId input : first_.source.inputs())
            copy_input(first_, input);
        copy_nodes(first_);
        connect();
        copy_nodes(second_);
        copy_outputs(second_);
        copy_outputs(first_);
        io::NamedSizes fixed;
        for (const auto& [name, size] : first_.sizes)
            fixed.emplace(name, size.value());
        io::declare_sizes(graph_, fixed);
        graph_.name = main().source.name;
        graph_.extra = main().source.extra;
        return std::move(graph_);
    }

  private:
    Part& main() { return seam_.first_is_main ? first_ : second_; }
    Part& guest() { return seam_.first_is_main ? second_ : first_; }
    [[nodiscard]] const ir::Value& second_input(std::size_t i) const {
        return second_.source[second_.source.inputs()[i]];
    }

    void find_sources() {
        const Graph& first = first_.source;
        const InputIndex required = required_inputs(first);
        sources_.resize(feeders_.size());
        for (std::size_t i = 0; i < feeders_.size(); ++i) {
            const ir::Value& input = second_input(i);
            if (feeders_[i]) {
                const Graph::Output& output = first.outputs()[*feeders_[i]];
                if (!may_agree(first[output.value].facts, input.facts))
                    fail("the output ", quote(output.name), " is ", first[output.value].facts,
                         ", so it cannot feed the input ", quote(input.name), ", which is ", input.facts);
                sources_[i] = output.value;
                notes_.push_back(cat("the output ", quote(output.name), " feeds the input ", quote(input.name)));
            } else if (const auto shared = required.find(input.name);
                       shared != required.end() && !input.fallback &&
                       may_agree(first[shared->second].facts, input.facts)) {
                sources_[i] = shared->second;
                notes_.push_back(cat("both models read the input ", quote(input.name)));
            }
        }
    }

    /// The second model may rely on each size that it declares, so the result must declare it too.
    void fix_sizes() {
        for (std::size_t i = 0; i < sources_.size(); ++i) {
            if (!sources_[i])
                continue;
            const ir::Shape& given = first_.source[sources_[i]].facts.shape;
            const ir::Shape& wanted = second_input(i).facts.shape;
            for (std::size_t axis = 0; axis < std::min(given.rank(), wanted.rank()); ++axis) {
                const std::optional<std::string> name = given[axis].name();
                if (name && wanted[axis].is_known() && bind(first_.sizes, *name, wanted[axis]))
                    notes_.push_back(cat("the dimension ", quote(*name), " is fixed at ", wanted[axis], " by ",
                                         quote(second_input(i).name)));
            }
        }
    }

    /// Whether the name was free.
    static bool bind(Sizes& sizes, const std::string& name, const ir::Dim& size) {
        const auto [at, is_new] = sizes.emplace(name, size);
        if (at->second.is_known() && size.is_known() && at->second != size)
            fail("the dimension ", quote(name), " cannot be both ", at->second, " and ", size);
        return is_new;
    }

    /// The names of a part that callers of the joined model will see.
    [[nodiscard]] NameSet public_names(const Part& part) const {
        const Graph& graph = part.source;
        NameSet names;
        for (std::size_t i = 0; i < graph.inputs().size(); ++i)
            if (&part == &first_ || !sources_[i])
                names.insert(graph[graph.inputs()[i]].name);
        for (std::size_t i = 0; i < graph.outputs().size(); ++i)
            if (stays(part, i))
                names.insert(graph.outputs()[i].name);
        return names;
    }

    /// The guest's values give way, except that its inputs and outputs may take a name that the seam
    /// has freed, or that of an inner value.
    void separate_names() {
        const NameSet own = value_names(guest().source), reserved = value_names(main().source);
        const NameSet ends = public_names(main()), guest_ends = public_names(guest());
        NameSet taken = reserved;
        taken.insert(own.begin(), own.end());
        for (const std::string& name : own) {
            if (name.empty() || !reserved.contains(name))
                continue;
            const bool seen = guest_ends.contains(name);
            Part& loser = seen && !ends.contains(name) ? main() : guest();
            loser.names[name] = claim(taken, name);
            if (seen && &loser == &guest())
                notes_.push_back(cat("the added model's ", quote(name), " is now ", quote(loser.names[name])));
        }
    }

    void connect() {
        for (std::size_t i = 0; i < sources_.size(); ++i) {
            if (!sources_[i])
                continue;
            const ValueId source = second_.copies[second_.source.inputs()[i].index] = copy_of(first_, sources_[i]);
            const ir::Shape& given = graph_[source].facts.shape;
            const ir::Shape& wanted = second_input(i).facts.shape;
            for (std::size_t axis = 0; axis < std::min(given.rank(), wanted.rank()); ++axis)
                if (const std::optional<std::string> name = wanted[axis].name())
                    bind(second_.sizes, *name, given[axis]);
        }
        NameSet taken = dimension_names(first_.source);
        for (const std::string& name : dimension_names(second_.source))
            if (!second_.sizes.contains(name))
                second_.sizes.emplace(name, ir::Dim::symbol(claim(taken, name)));
        for (std::size_t i = 0; i < sources_.size(); ++i) {
            const ValueId input = second_.source.inputs()[i];
            if (!sources_[i]) {
                copy_input(second_, input);
                continue;
            }
            // Where inference could not follow the first model, the second one's declaration tells more.
            ir::Facts& facts = graph_[second_.copies[input.index]].facts;
            const ir::Facts declared = second_.type_of(input, facts.identity);
            if (facts.dtype == DType::undefined)
                facts.dtype = declared.dtype;
            if (!facts.shape.has_rank())
                facts.shape = declared.shape;
        }
    }

    void copy_input(Part& part, ValueId id) {
        const ir::Value& input = part.source[id];
        const ValueId copy = part.copies[id.index] = graph_.add_input(part.name(input.name), {});
        graph_[copy].facts = part.type_of(id, graph_.identity(copy));
        graph_[copy].fallback = input.fallback;
        graph_[copy].extra = input.extra;
        graph_[copy].fallback_extra = input.fallback_extra;
        graph_[copy].encoding = input.encoding;
    }

    ValueId copy_of(Part& part, ValueId id) {
        if (id && !part.copies[id.index]) { // a constant, at its first use
            const ir::Value& value = part.source[id];
            part.copies[id.index] = graph_.add_constant(value.facts.constant, part.name(value.name));
            graph_[part.copies[id.index]].extra = value.extra;
            graph_[part.copies[id.index]].encoding = value.encoding;
        }
        return id ? part.copies[id.index] : id;
    }

    /// The second model's declarations name dimensions in its own scope.
    [[nodiscard]] ir::Extra declaration(const Part& part, const ir::Extra& own) const {
        return &part == &second_ ? io::without_size_names(own) : own;
    }

    void copy_nodes(Part& part) {
        for (const ir::NodeId id : part.source.order()) {
            const ir::Node& node = part.source[id];
            std::vector<ValueId> operands = node.operands;
            for (ValueId& operand : operands)
                operand = copy_of(part, operand);
            const ir::NodeId copy = graph_.add_copy(node, std::move(operands));
            for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
                const ValueId output = part.copies[node.outputs[slot].index] = graph_[copy].outputs[slot];
                graph_[output].name = part.name(part.source[node.outputs[slot]].name);
                graph_[output].facts = part.type_of(node.outputs[slot], graph_.identity(output));
                graph_[output].extra = declaration(part, part.source[node.outputs[slot]].extra);
            }
            try {
                if (io::is_opaque(node))
                    io::infer_opaque(graph_, copy, opsets_.opset(node.op.domain()));
                ops::infer(graph_, copy);
            } catch (const TypeError& error) {
                fail("the models do not fit together: ", describe(part.source, id), ": ", error.what());
            }
        }
    }

    [[nodiscard]] bool stays(const Part& part, std::size_t output) const {
        return &part == &second_ || !feeding_.contains(output) || kept_.contains(part.source.outputs()[output].name);
    }

    void copy_outputs(Part& part) {
        for (std::size_t i = 0; i < part.source.outputs().size(); ++i) {
            const Graph::Output& output = part.source.outputs()[i];
            if (!stays(part, i))
                continue;
            const ValueId value = copy_of(part, output.value);
            const bool is_stale = &part == &second_ && !part.source[output.value].facts.shape.is_static() &&
                                  graph_[value].facts.shape.has_rank() && graph_[value].facts.dtype != DType::undefined;
            graph_.add_output(value, part.name(output.name), is_stale ? declaration(part, output.extra) : output.extra);
        }
    }

    Part first_, second_;
    const ir::Model& opsets_;
    const Seam& seam_;
    Names& notes_;
    /// By input of the second model: the first's output that feeds it, and the first's value that does.
    std::vector<std::optional<std::size_t>> feeders_;
    std::vector<ValueId> sources_;
    std::set<std::optional<std::size_t>> feeding_;
    NameSet kept_;
    Graph graph_;
};

} // namespace

ir::Model join_models(ir::Model first, ir::Model second, const Seam& seam, Names& notes) {
    ir::Model& main = seam.first_is_main ? first : second;
    ir::Model& guest = seam.first_is_main ? second : first;
    align_opsets(main, guest, notes);
    separate_functions(guest, main);
    separate_functions(main, guest); // one may be named like an operator that the guest leaves to its runtime
    Graph graph = Joiner(first, second, seam, notes).run();
    ir::Model joined = std::move(main);
    joined.graph = std::move(graph);
    joined.ir_version = std::max(joined.ir_version, guest.ir_version);
    joined.external_data |= guest.external_data;
    joined.functions.insert(joined.functions.end(), guest.functions.begin(), guest.functions.end());
    return joined;
}

} // namespace reweave::editing
