// Messages nest no deeper than protobuf's parser allows, which bounds the recursion over bodies.
#include "io/read.hpp"

#include "io/declarations.hpp"
#include "io/forms.hpp"
#include "io/inlining.hpp"
#include "io/libonnx.hpp"
#include "io/node_order.hpp"
#include "io/references.hpp"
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
using Encoding = ir::Value::Encoding;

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

bool is_sparse_constant(const NodeProto& node) {
    return node.op_type() == "Constant" && node.domain().empty() && node.input().empty() && node.output_size() == 1 &&
           node.attribute_size() == 1 && node.attribute(0).name() == "sparse_value" &&
           is_plain(static_cast<DType>(node.attribute(0).sparse_tensor().values().data_type()));
}

bool has_remarks(const AttributeProtos& attributes) {
    return std::ranges::any_of(attributes, &AttributeProto::has_doc_string);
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
                declared_.emplace(info.name(), &info);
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
        for (const auto& info : proto.value_info())
            declared_.emplace(info.name(), &info);
        for (const std::string& name : proto.input()) {
            define(name, graph_.add_input(name, read_type({}, mix(seed_, hash_text(name)))));
            graph_[find(name)].extra = declaration(name);
        }
        read_nodes();
        for (const std::string& name : proto.output())
            add_output(name, declaration(name));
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

    [[nodiscard]] ir::Extra declaration(const std::string& name) const {
        const auto at = declared_.find(name);
        return at != declared_.end() ? to_extra(*at->second) : nullptr;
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
        if (context_.ir_version < 4) { // it lists every constant as an input, in bodies too
            for (const onnx::TensorProto& tensor : proto.initializer())
                stored.insert(tensor.name());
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
        if (stored.empty() || nested_)
            proto.clear_input();
        for (const Bytes bytes : encoded) {
            const MappedFile raw{split_tensor(bytes, head), split_->owner};
            add_initializer(head, &raw);
        }
        for (onnx::TensorProto& tensor : *proto.mutable_initializer())
            add_initializer(tensor, nullptr);
        for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
            const std::string name = sparse.values().name();
            Tensor dense = take_sparse(sparse, *context_.files);
            graph_[add_stored(name, std::move(dense), sparse.values())].encoding = Encoding::sparse_initializer;
        }
    }

    void add_initializer(onnx::TensorProto& proto, const MappedFile* raw) {
        const std::string name = proto.name();
        Tensor tensor = take_tensor(proto, *context_.files, raw);
        add_stored(name, std::move(tensor), proto);
    }

    /// A constant, or the default of the input of that name.
    ir::ValueId add_stored(const std::string& name, Tensor tensor, const onnx::TensorProto& rest) {
        const ir::ValueId input = find(name);
        if (!input || graph_[input].kind != ir::Value::Kind::input || graph_[input].fallback) {
            const ir::ValueId value = graph_.add_constant(std::move(tensor), name);
            graph_[value].extra = to_extra(rest);
            define(name, value);
            return value;
        }
        const DType declared = graph_[input].facts.dtype;
        if (declared != DType::undefined && declared != tensor.dtype())
            fail("the input ", quote(name), " is ", declared, ", but its initializer is ", tensor.dtype());
        graph_[input].fallback = std::move(tensor);
        graph_[input].fallback_extra = to_extra(rest);
        return input;
    }

    /// False for one that must stay a node. The constant's `TensorProto` keeps the node's name.
    bool add_constant_node(const NodeProto& proto, const ir::Attributes& attributes, const Tensor& sparse = {}) {
        const Tensor tensor = sparse ? sparse : constant_value(attributes);
        if (!tensor || proto.output(0).empty())
            return static_cast<bool>(tensor);
        onnx::TensorProto rest;
        if (!proto.name().empty())
            rest.set_name(proto.name());
        if (proto.has_doc_string())
            rest.set_doc_string(proto.doc_string());
        *rest.mutable_metadata_props() = proto.metadata_props();
        const ir::ValueId value = graph_.add_constant(tensor, proto.output(0));
        graph_[value].extra = to_extra(rest);
        graph_[value].encoding = sparse ? Encoding::sparse_node : Encoding::dense;
        define(proto.output(0), value);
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
            if (is_sparse_constant(proto)) {
                add_constant_node(proto, {},
                                  take_sparse(*proto.mutable_attribute(0)->mutable_sparse_tensor(), *context_.files));
                return;
            }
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
        if (form != nullptr && node.op.is("Constant") && add_constant_node(proto, node.attributes))
            return;
        if (node.callee)
            add_default_bodies(node, captured);
        node.name = proto.name();
        node.extra = rest_of(proto, !node.callee);
        std::vector<ir::ValueId> operands = std::move(node.operands);
        const ir::NodeId id = graph_.add_copy(std::move(node), std::move(operands));
        for (int i = 0; i < outputs; ++i)
            if (!proto.output(i).empty()) {
                graph_[graph_[id].outputs[i]].name = proto.output(i);
                graph_[graph_[id].outputs[i]].extra = declaration(proto.output(i));
                define(proto.output(i), graph_[id].outputs[i]);
            }
        lift_node(id);
        if (!replace_irregular(id, proto))
            infer_node(id);
    }

    void add_default_bodies(ir::Node& call, const Names& captured) {
        for (const auto& [name, value] : call.callee->defaults) {
            const auto* opaque = std::get_if<ir::OpaqueAttribute>(&value);
            AttributeProto attribute;
            if (opaque != nullptr && !call.attributes.has(name) &&
                std::ranges::count(call.bodies, name, &ir::Body::attribute) == 0 &&
                attribute.ParseFromString(opaque->bytes) && is_body(attribute))
                call.bodies.push_back({name, read_nested(*attribute.mutable_g(), captured)});
        }
    }

    /// Nothing after loading sees a call that passes a graph, or a window with a negative pad.
    bool replace_irregular(ir::NodeId id, const NodeProto& proto) {
        const std::uint32_t first = graph_.node_limit();
        std::vector<ir::ValueId> results;
        if (graph_[id].callee && !graph_[id].bodies.empty())
            results = inline_call(graph_, id);
        else if (const ir::ValueId result = spell_negative_pads(graph_, id))
            results = {result};
        else
            return false;
        for (ir::NodeId added{first}; added.index < graph_.node_limit(); ++added.index) {
            if (graph_[added].legacy)
                lift_node(added);
            infer_node(added);
        }
        for (std::size_t slot = 0; slot < results.size(); ++slot)
            if (const std::string& name = proto.output(static_cast<int>(slot)); !name.empty())
                values_[name] = results[slot];
        return true;
    }

    void lift_node(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        if (!node.callee)
            lift(graph_, id, context_.opset);
        if (node.legacy && context_.check_legacy)
            context_.check_legacy(node.op);
    }

    void infer_node(ir::NodeId id) {
        if (context_.in_function) // each call has facts of its own
            return;
        if (is_opaque(graph_[id]))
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
            ir::Facts& facts = graph_[output].facts;
            facts = read_type(at != declared_.end() ? at->second->type() : onnx::TypeProto(), identity);
            facts.shape = credible(graph_, node, facts.shape, identity);
            facts.identity = identity;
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
                lift_node({i});
                infer_node({i});
            }
        }
        return std::move(graph_);
    }

    static ir::Extra rest_of(const NodeProto& proto, bool with_overload) {
        with_overload &= !proto.overload().empty();
        if (!with_overload && !has_remarks(proto.attribute()) && proto.doc_string().empty() &&
            proto.metadata_props().empty() && proto.device_configurations().empty())
            return nullptr;
        NodeProto rest;
        if (with_overload)
            rest.set_overload(proto.overload());
        if (proto.has_doc_string())
            rest.set_doc_string(proto.doc_string());
        *rest.mutable_metadata_props() = proto.metadata_props();
        *rest.mutable_device_configurations() = proto.device_configurations();
        copy_remarks(proto.attribute(), *rest.mutable_attribute());
        return to_extra(rest);
    }

    /// Inputs remain only in IR version 3, to tell how the constants were listed among them.
    ir::Extra rest_of(GraphProto& proto) const {
        proto.clear_name();
        proto.clear_node();
        proto.clear_initializer();
        proto.clear_output();
        proto.clear_value_info();
        proto.clear_sparse_initializer();
        save_annotated_constants(graph_, proto);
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
    std::unordered_map<std::string_view, const onnx::ValueInfoProto*> declared_;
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
