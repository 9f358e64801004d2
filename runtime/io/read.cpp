// Messages nest no deeper than protobuf's parser allows, which bounds the recursion over bodies.
#include "io/read.hpp"

#include "io/forms.hpp"
#include "io/libonnx.hpp"
#include "io/node_order.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <memory_resource>
#include <set>

namespace reweave::io {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;
using Names = std::set<std::string>;

bool is_body(const AttributeProto& attribute) {
    return attribute.type() == AttributeProto::GRAPH && attribute.ref_attr_name().empty();
}

Names local_names(const GraphProto& graph) {
    Names names;
    for (const auto& input : graph.input())
        names.insert(input.name());
    for (const auto& tensor : graph.initializer())
        names.insert(tensor.name());
    for (const auto& sparse : graph.sparse_initializer())
        names.insert(sparse.values().name());
    for (const NodeProto& node : graph.node())
        names.insert(node.output().begin(), node.output().end());
    return names;
}

/// The names that the bodies of `node` read from the graphs around them.
Names outer_names(const NodeProto& node) {
    Names outer;
    for (const AttributeProto& attribute : node.attribute()) {
        if (!is_body(attribute))
            continue;
        const GraphProto& body = attribute.g();
        Names used;
        for (const NodeProto& inner : body.node()) {
            used.insert(inner.input().begin(), inner.input().end());
            used.merge(outer_names(inner));
        }
        for (const auto& output : body.output())
            used.insert(output.name());
        for (const std::string& name : local_names(body))
            used.erase(name);
        outer.merge(used);
    }
    outer.erase("");
    return outer;
}

std::string describe(const NodeProto& node) {
    if (!node.name().empty() || node.output().empty())
        return cat(quote(node.op_type()), " node ", quote(node.name()));
    return cat("the ", quote(node.op_type()), " node that makes ", quote(node.output(0)));
}

/// The value of a `Constant` node; nothing if it is sparse, of strings, or up to a function's caller.
Tensor constant_value(const ir::Attributes& attributes) {
    if (attributes.size() != 1)
        fail<TypeError>("must have exactly one attribute");
    const ir::Attribute& value = attributes.begin()->value;
    if (const auto* tensor = std::get_if<Tensor>(&value))
        return *tensor;
    if (const auto* number = std::get_if<std::int64_t>(&value))
        return Tensor::of({}, ir::Ints{*number});
    if (const auto* number = std::get_if<float>(&value))
        return Tensor::of({}, ir::Floats{*number});
    if (const auto* list = std::get_if<ir::Ints>(&value))
        return Tensor::list(*list);
    if (const auto* list = std::get_if<ir::Floats>(&value))
        return Tensor::of({static_cast<std::int64_t>(list->size())}, *list);
    return {};
}

class GraphReader {
  public:
    GraphReader(const ReadContext& context, std::uint64_t seed, bool nested)
        : context_(context), seed_(seed), nested_(nested), graph_(seed) {}

    /// `split` holds the nodes and initializers of the main graph.
    ir::Graph read(GraphProto& proto, const SplitModel* split = nullptr) {
        split_ = split;
        nodes_ = proto.mutable_node();
        const std::size_t nodes = node_count();
        if (split != nullptr)
            graph_.reserve(nodes, nodes + split->initializers.size());
        values_.reserve(nodes);
        for (const auto* list : {&proto.output(), &proto.value_info()})
            for (const auto& info : *list)
                declared_.emplace(info.name(), &info.type());
        read_sources(proto);
        read_nodes();
        for (const auto& output : proto.output())
            add_output(output.name(), to_extra(output));
        graph_.name = proto.name();
        graph_.extra = rest_of(proto);
        return finish();
    }

    ir::Graph read(onnx::FunctionProto& proto) {
        nodes_ = proto.mutable_node();
        for (const std::string& name : proto.input())
            define(name, graph_.add_input(name, read_type({}, mix(seed_, hash_text(name)))));
        read_nodes();
        for (const std::string& name : proto.output())
            add_output(name, nullptr);
        return finish();
    }

  private:
    [[nodiscard]] std::size_t node_count() const { return split_ != nullptr ? split_->nodes.size() : nodes_->size(); }

    /// Valid until the next call.
    NodeProto& node_at(std::size_t index) {
        if (split_ == nullptr)
            return (*nodes_)[static_cast<int>(index)];
        parse(split_->nodes[index], scratch_);
        return scratch_;
    }

    [[nodiscard]] ir::ValueId find(const std::string& name) const {
        const auto at = values_.find(name);
        return at == values_.end() ? ir::ValueId{} : at->second;
    }

    void define(const std::string& name, ir::ValueId value) {
        if (name.empty())
            fail("an input or an initializer has no name");
        if (!values_.emplace(name, value).second)
            fail("the value ", quote(name), " is defined twice");
        schedule_.supply(name);
    }

    void add_output(const std::string& name, ir::Extra declared) {
        if (!find(name))
            fail("the output ", quote(name), " is not defined");
        graph_.add_output(find(name), name, std::move(declared));
    }

    ir::Facts input_facts(const onnx::ValueInfoProto& input) const {
        const std::uint64_t key = mix(seed_, hash_text(input.name()));
        ir::Facts facts = read_type(input.type(), key);
        if (nested_ && facts.shape.has_rank()) { // nothing checks these sizes, and a loop may change them
            std::vector<ir::Dim> dims(facts.shape.rank());
            for (std::size_t axis = 0; axis < dims.size(); ++axis)
                dims[axis] = ir::Dim::unknown(mix(key, axis));
            facts.shape = std::move(dims);
        }
        return facts;
    }

    void read_sources(GraphProto& proto) {
        Names stored;
        onnx::TensorProto head;
        const auto encoded = split_ != nullptr ? std::span(split_->initializers) : std::span<const Bytes>();
        if (context_.ir_version < 4 && !nested_) { // it lists every constant as an input
            for (const Bytes bytes : encoded) {
                split_tensor(bytes, head);
                stored.insert(head.name());
            }
        }
        for (const auto& input : proto.input())
            if (!stored.contains(input.name())) {
                const ir::ValueId value = graph_.add_input(input.name(), input_facts(input));
                graph_[value].extra = to_extra(input);
                define(input.name(), value);
            }
        if (stored.empty())
            proto.clear_input();
        for (const Bytes bytes : encoded) {
            const MappedFile raw{split_tensor(bytes, head), split_->owner};
            add_initializer(head, &raw);
        }
        for (onnx::TensorProto& tensor : *proto.mutable_initializer())
            add_initializer(tensor, nullptr);
        for (int i = proto.sparse_initializer_size(); i-- > 0;) // that of an input stays in the graph's `extra`
            if (add_sparse(proto.sparse_initializer(i)))
                proto.mutable_sparse_initializer()->DeleteSubrange(i, 1);
    }

    void add_initializer(onnx::TensorProto& proto, const MappedFile* raw) {
        const std::string name = proto.name();
        Tensor tensor = take_tensor(proto, *context_.files, raw);
        const ir::ValueId input = find(name);
        if (!input || graph_[input].kind != ir::Value::Kind::input || graph_[input].fallback) {
            const ir::ValueId value = graph_.add_constant(std::move(tensor), name);
            graph_[value].extra = to_extra(proto);
            define(name, value);
            return;
        }
        const DType declared = graph_[input].facts.dtype;
        if (declared != DType::undefined && declared != tensor.dtype())
            fail("the input ", quote(name), " is ", declared, ", but its initializer is ", tensor.dtype());
        graph_[input].fallback = std::move(tensor);
    }

    bool add_sparse(const onnx::SparseTensorProto& sparse) {
        AttributeProto attribute;
        attribute.set_type(AttributeProto::SPARSE_TENSOR);
        *attribute.mutable_sparse_tensor() = sparse;
        ir::Attributes attributes{{"value", take_attribute(attribute, *context_.files)}};
        const std::string& name = sparse.values().name();
        if (const ir::ValueId input = find(name); input && graph_[input].kind == ir::Value::Kind::input)
            return false;
        const ir::NodeId id = graph_.add_node(sparse_initializer_op(), {}, 1, std::move(attributes));
        const ir::ValueId value = graph_[id].outputs[0];
        graph_[value].name = name;
        graph_[value].facts.kind = ir::Facts::Kind::other;
        define(name, value);
        return true;
    }

    void read_nodes() {
        for (std::size_t index = 0; index < node_count(); ++index) {
            NodeProto& proto = node_at(index);
            const Names captured = outer_names(proto);
            const auto await = [&](const std::string& name) {
                if (!name.empty() && !find(name))
                    schedule_.await(index, name);
            };
            std::ranges::for_each(proto.input(), await);
            std::ranges::for_each(captured, await);
            if (!schedule_.is_waiting(index))
                read_node(proto, captured);
            while (const std::optional<std::size_t> ready = schedule_.next()) {
                NodeProto& late = node_at(*ready);
                read_node(late, outer_names(late));
            }
        }
        const auto outputs = [&](std::size_t index) {
            const NodeProto& proto = node_at(index);
            return ir::Strings(proto.output().begin(), proto.output().end());
        };
        if (const auto stuck = schedule_.stuck(outputs))
            fail(describe(node_at(stuck->node)), " reads ", quote(stuck->name),
                 stuck->in_cycle ? ", which is computed from it: the graph has a cycle" : ", which is not defined");
    }

    void read_node(NodeProto& proto, const Names& captured) {
        if (proto.op_type().empty())
            fail("a node has no operator");
        ir::Node node{.op = ir::Op(proto.op_type(), proto.domain())};
        try {
            read_attributes(proto, captured, node);
            add_node(proto, captured, std::move(node));
        } catch (const TypeError& error) {
            fail(describe(proto), ": ", error.what());
        }
    }

    void read_attributes(NodeProto& proto, const Names& captured, ir::Node& node) {
        for (AttributeProto& attribute : *proto.mutable_attribute()) {
            const std::string& name = attribute.name();
            if (node.attributes.has(name) || std::ranges::count(node.bodies, name, &ir::Body::attribute) > 0)
                fail<TypeError>("attribute ", quote(name), " is given twice");
            if (is_body(attribute))
                node.bodies.push_back({name, read_nested(*attribute.mutable_g(), captured)});
            else if (context_.call == nullptr || attribute.ref_attr_name().empty())
                node.attributes.set(name, take_attribute(attribute, *context_.files));
            else if (const ir::Attribute* given = context_.call->find(attribute.ref_attr_name()))
                node.attributes.set(name, *given);
        }
        if (!context_.in_function && has_references(node.attributes))
            fail<TypeError>("refers to a function's attribute, but is in no function");
    }

    ir::Graph read_nested(GraphProto& proto, const Names& captured) {
        GraphReader reader(context_, mix(mix(seed_, hash_text("body")), ++bodies_), true);
        const Names own = local_names(proto);
        for (const std::string& name : captured) {
            const ir::ValueId capture = reader.graph_.add_capture(name, graph_[find(name)].facts);
            if (!own.contains(name)) // a sibling body may read a name that this one defines
                reader.define(name, capture);
        }
        return reader.read(proto);
    }

    void add_node(NodeProto& proto, const Names& captured, ir::Node node) {
        node.callee = context_.functions ? context_.functions(node.op, proto.overload()) : nullptr;
        const schema::Schema* form = node.callee ? nullptr : schema::find(node.op, context_.opset);
        if (context_.opset == 0 && node.op.domain().empty())
            fail<TypeError>("the model imports no opset for the standard operators");
        int inputs = proto.input_size();
        int outputs = proto.output_size();
        while (form != nullptr && std::cmp_greater(inputs, form->min_inputs) && proto.input(inputs - 1).empty())
            --inputs;
        while (form != nullptr && outputs > 1 && proto.output(outputs - 1).empty() &&
               form->outputs.back().arity == schema::Parameter::Arity::optional)
            --outputs;
        for (int i = 0; i < inputs; ++i)
            node.operands.push_back(find(proto.input(i)));
        for (const std::string& name : captured)
            node.operands.push_back(find(name));
        node.capture_count = static_cast<std::uint32_t>(captured.size());
        node.outputs.resize(outputs);
        if (form != nullptr)
            check_form(node, *form);
        if (form != nullptr && node.op.is("Constant"))
            if (Tensor value = constant_value(node.attributes)) {
                if (!proto.output(0).empty())
                    define(proto.output(0), graph_.add_constant(std::move(value), proto.output(0)));
                return;
            }
        node.name = proto.name();
        node.extra = rest_of(proto, !node.callee);
        std::vector<ir::ValueId> operands = std::move(node.operands);
        const ir::NodeId id = graph_.add_copy(std::move(node), std::move(operands));
        for (int i = 0; i < outputs; ++i)
            if (!proto.output(i).empty()) {
                graph_[graph_[id].outputs[i]].name = proto.output(i);
                define(proto.output(i), graph_[id].outputs[i]);
            }
        lift_and_infer(id);
    }

    void lift_and_infer(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        if (!node.callee)
            lift(graph_, id, context_.opset);
        if (node.legacy && context_.check_legacy)
            context_.check_legacy(node.op);
        if (context_.in_function) // each call has facts of its own
            return;
        if (is_opaque(node))
            declare_outputs(id);
        try {
            ops::infer(graph_, id);
        } catch (const TypeError&) {
            if (!nested_) // in a body this pass only informs lifting; the owner's inference decides
                throw;
        }
    }

    void declare_outputs(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        for (const ir::ValueId output : node.outputs) {
            const auto at = declared_.find(graph_[output].name);
            const std::uint64_t identity = graph_.identity(output);
            graph_[output].facts = read_type(at != declared_.end() ? *at->second : onnx::TypeProto(), identity);
            graph_[output].facts.identity = identity;
        }
        infer_opaque(graph_, id, node.op.domain().empty() ? context_.opset : context_.model->opset(node.op.domain()));
    }

    ir::Graph finish() {
        // Only now is it known whether the mask of an old Dropout is read.
        for (std::uint32_t i = 0; i < graph_.node_limit(); ++i) {
            const ir::Node& node = graph_[ir::NodeId{i}];
            if (node.legacy && node.op.is("Dropout") && node.outputs.size() == 2 &&
                !graph_[node.outputs[1]].is_used()) {
                graph_[node.outputs[1]].name.clear();
                lift_and_infer({i});
            }
        }
        return std::move(graph_);
    }

    static ir::Extra rest_of(const NodeProto& proto, bool with_overload) {
        with_overload &= !proto.overload().empty();
        if (!with_overload && proto.doc_string().empty() && proto.metadata_props().empty() &&
            proto.device_configurations().empty())
            return nullptr;
        NodeProto rest;
        if (with_overload)
            rest.set_overload(proto.overload());
        if (proto.has_doc_string())
            rest.set_doc_string(proto.doc_string());
        *rest.mutable_metadata_props() = proto.metadata_props();
        *rest.mutable_device_configurations() = proto.device_configurations();
        return to_extra(rest);
    }

    /// Inputs remain only in IR version 3, to tell how the constants were listed among them.
    static ir::Extra rest_of(GraphProto& proto) {
        proto.clear_name();
        proto.clear_node();
        proto.clear_initializer();
        proto.clear_output();
        proto.clear_value_info();
        return to_extra(proto);
    }

    const ReadContext& context_;
    std::uint64_t seed_;
    bool nested_;
    ir::Graph graph_;
    const SplitModel* split_ = nullptr;
    google::protobuf::RepeatedPtrField<NodeProto>* nodes_ = nullptr;
    NodeProto scratch_;
    std::pmr::monotonic_buffer_resource arena_;
    std::pmr::unordered_map<std::string, ir::ValueId> values_{&arena_};
    std::unordered_map<std::string_view, const onnx::TypeProto*> declared_;
    Schedule schedule_;
    std::uint64_t bodies_ = 0;
};

} // namespace

ir::Graph read_graph(SplitModel& source, const ReadContext& context) {
    return GraphReader(context, 0, false).read(*source.rest.mutable_graph(), &source);
}

ir::Graph read_body(onnx::FunctionProto& function, const ReadContext& context, std::uint64_t seed) {
    return GraphReader(context, seed, false).read(function);
}

} // namespace reweave::io
