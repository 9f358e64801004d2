#include "io/write.hpp"

#include "io/agreement.hpp"
#include "io/declarations.hpp"
#include "io/forms.hpp"
#include "io/libonnx.hpp"
#include "io/names.hpp"
#include "io/opset.hpp"
#include "io/references.hpp"
#include "ops/externs.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::io {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;
using onnx::TensorProto;
using Encoding = ir::Value::Encoding;

/// Shape inference reads such lists, as the sizes of a Split, and cannot read external data.
bool may_be_sizes(const Tensor& tensor) {
    return (tensor.dtype() == DType::i64 || tensor.dtype() == DType::i32) && tensor.rank() <= 1 &&
           tensor.bytes().size() <= std::size_t{1} << 20U;
}

/// What all the graphs of one model share.
struct Shared {
    std::int64_t opset;
    ExternalData* external;
    Typed typed;
    /// Whether inferred sizes may be declared; see agreement.hpp.
    bool declares_sizes;
    bool keeps_training;
    InnerTypes inner_types;
    /// The domains used since this was last cleared.
    std::set<std::string> domains;
    /// The functions to write, and the overload that tells each from the others of its name.
    std::vector<const ir::Function*> functions;
    std::unordered_map<const ir::Function*, std::string> overloads;
    std::set<std::pair<std::string, std::string>> signatures;
    bool has_initializers = false;

    const std::string& add(const ir::Function& function) {
        const auto [at, is_new] = overloads.emplace(&function, function.overload);
        if (is_new) {
            functions.push_back(&function);
            for (std::size_t n = functions.size(); !signatures.emplace(to_string(function.op), at->second).second; ++n)
                at->second = cat(function.overload, '_', n);
        }
        return at->second;
    }

    /// Makes `proto` refer to external data, if the tensor belongs there.
    bool store_outside(const Tensor& tensor, TensorProto& proto) const {
        const std::size_t size = tensor.bytes().size();
        if (external == nullptr || size < 1024 || tensor.dtype() == DType::string || may_be_sizes(tensor))
            return false;
        const std::size_t alignment = size >= 65536 ? 4096 : 64; // runtimes map large tensors by page
        const std::size_t padding = (alignment - external->size % alignment) % alignment;
        const auto set = [&](const char* key, const std::string& value) {
            onnx::StringStringEntryProto& entry = *proto.add_external_data();
            entry.set_key(key);
            entry.set_value(value);
        };
        describe_tensor(tensor, proto);
        proto.set_data_location(TensorProto::EXTERNAL);
        set("location", external->location);
        set("offset", cat(external->size + padding));
        set("length", cat(size));
        external->pieces.push_back({std::string(padding, '\0'), tensor});
        external->size += padding + size;
        return true;
    }

    void store(const Tensor& tensor, TensorProto& proto) const {
        if (!store_outside(tensor, proto))
            write_tensor(tensor, proto);
    }
};

/// Writes one graph. A constant is written only when a lowered node asks for its name.
class GraphWriter {
  public:
    /// The main graph: its nodes and initializers go to `stream`, and the rest to `proto`.
    GraphWriter(const ir::Graph& graph, Shared& shared, Names& names, GraphProto& proto, Pieces* stream)
        : graph_(graph), shared_(shared), names_(names), scope_(names.scope(graph)), proto_(proto), stream_(stream),
          wanted_(graph.value_limit()) {
        from_extra(graph.extra, proto);
    }

    /// A function cannot hold initializers, so its constants are nodes.
    void write_function() {
        in_function_ = true;
        write();
    }

    /// If `lists_constants`, as in IR version 3, each initializer is an input of the main graph too.
    void write_main(bool lists_constants) {
        lists_constants_ = lists_constants;
        std::unordered_map<std::string, int> places;
        for (const auto& input : proto_.input())
            places.emplace(input.name(), static_cast<int>(places.size()));
        write();
        const auto place = [&](const onnx::ValueInfoProto* input) {
            const auto at = places.find(input->name());
            return at != places.end() ? at->second : std::numeric_limits<int>::max();
        };
        // The real inputs keep their order, which an edit may have changed.
        auto& inputs = *proto_.mutable_input();
        const auto by_place = [&](const auto* a, const auto* b) { return place(a) < place(b); };
        if (std::is_sorted(inputs.pointer_begin(), inputs.pointer_begin() + graph_.inputs().size(), by_place))
            std::stable_sort(inputs.pointer_begin(), inputs.pointer_end(), by_place);
    }

  private:
    struct Constant {
        /// The value's id; none for one that lowering made.
        std::uint32_t order;
        std::string_view name;
        Tensor tensor;
        ir::Extra extra;
        Encoding encoding = Encoding::dense;
    };

    void write() {
        proto_.clear_input();
        proto_.set_name(!graph_.name.empty() ? graph_.name : owner_ != nullptr ? "body" : "main");
        for (const ir::ValueId input : graph_.inputs()) {
            onnx::ValueInfoProto& info = *proto_.add_input();
            from_extra(graph_[input].extra, info);
            info.set_name(name(input));
            if (!is_function())
                declare(graph_[input].facts, owner_ != nullptr ? End::body_input : End::input, info);
        }
        for (const ir::NodeId id : graph_.order())
            write_node(id);
        for (std::size_t i = 0; i < graph_.outputs().size(); ++i)
            write_output(graph_.outputs()[i], scope_.outputs[i]);
        if (!proto_.quantization_annotation().empty() || !proto_.initializer().empty())
            write_references();
        for (const ir::ValueId id : graph_.inputs())
            if (const ir::Value& input = graph_[id]; input.fallback)
                write_initializer({id.index, name(id), input.fallback, input.fallback_extra, input.encoding});
        std::ranges::stable_sort(constants_, {}, &Constant::order);
        for (const Constant& constant : constants_) {
            write_initializer(constant);
            if (lists_constants_) {
                onnx::ValueInfoProto& info = *proto_.add_input();
                info.set_name(constant.name);
                declare(ir::Facts::of(constant.tensor), End::input, info);
            }
        }
    }

    [[nodiscard]] bool is_function() const { return in_function_ && owner_ == nullptr; }

    void write_references() {
        std::unordered_map<std::string_view, Tensor> written;
        for (ir::ValueId id{0}; id.index < graph_.value_limit(); ++id.index)
            if (!scope_.values[id.index].empty() && (graph_[id].kind != ir::Value::Kind::constant || wanted_[id.index]))
                written.emplace(scope_.values[id.index], graph_[id].facts.constant);
        restore_references(proto_, written, shared_.keeps_training, [&](const std::string& stem, const Tensor& tensor) {
            const std::string_view text = names_.fresh(stem);
            add_constant({ir::ValueId::none, text, tensor, nullptr}, false);
            return text;
        });
    }

    std::string_view name(ir::ValueId id) {
        const ir::Value& value = graph_[id];
        if (value.kind == ir::Value::Kind::capture)
            return parent_->name(outer_values_.at(id.index));
        const std::string_view text = names_.of(graph_, scope_, id);
        if (value.kind == ir::Value::Kind::constant && !wanted_[id.index]) {
            wanted_[id.index] = true;
            if (!value.facts.constant)
                fail<InternalError>("the constant ", quote(text), " is used, but has no value");
            // Runtimes expect a node behind each output of a body.
            add_constant({id.index, text, value.facts.constant, value.extra, value.encoding},
                         owner_ != nullptr && value.is_output());
        }
        return text;
    }

    void add_constant(Constant constant, bool as_node) {
        const DType type = constant.tensor.dtype();
        const bool fits_node = shared_.opset >= 9 || is_float(type); // a Constant node had only floats before
        if (!fits_node && in_function_ && (is_integer(type) || type == DType::boolean)) {
            write_by_way_of_doubles(constant.tensor, constant.name);
        } else if (!fits_node && as_node && !in_function_) {
            const std::string_view text = std::exchange(constant.name, names_.fresh("constant"));
            emit("Identity", {constant.name}, text);
            add_constant(std::move(constant), false);
        } else if (as_node || in_function_ || constant.encoding == Encoding::sparse_node) {
            write_constant_node(constant);
        } else if (lists_constants_ && parent_ != nullptr) { // a body's inputs are not ours to extend
            constant.order = ir::ValueId::none;
            parent_->add_constant(std::move(constant), false);
        } else {
            constants_.push_back(std::move(constant));
        }
    }

    /// Integers that a double would round are the sum of two that it holds: their 11 lowest bits, and the rest.
    void write_by_way_of_doubles(const Tensor& tensor, std::string_view text) {
        const std::vector<double> numbers = tensor.to_doubles();
        if (std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 0x1p53; }))
            return write_cast(numbers, tensor, text);
        std::vector<double> high, low;
        for (const std::int64_t number : tensor.to_ints()) {
            const std::int64_t rest = number & ~std::int64_t{0x7FF};
            high.push_back(tensor.dtype() == DType::u64 ? static_cast<double>(static_cast<std::uint64_t>(rest))
                                                        : static_cast<double>(rest));
            low.push_back(static_cast<double>(number - rest));
        }
        const std::string_view first = names_.fresh("constant"), second = names_.fresh("constant");
        write_cast(high, tensor, first);
        write_cast(low, tensor, second);
        emit("Add", {first, second}, text);
    }

    void write_cast(const std::vector<double>& numbers, const Tensor& like, std::string_view text) {
        const std::string_view source = names_.fresh("constant");
        write_constant_node(
            {ir::ValueId::none, source, Tensor::from_doubles(DType::f64, like.shape(), numbers), nullptr});
        const auto code = static_cast<TensorProto::DataType>(like.dtype());
        NodeProto cast;
        write_operator(ir::Op("Cast"),
                       {{"to", shared_.opset < 6 ? ir::Attribute(TensorProto::DataType_Name(code))
                                                 : ir::Attribute(std::int64_t{code})}},
                       cast);
        cast.add_input(source);
        cast.add_output(text);
        emit(cast);
    }

    void write_constant_node(const Constant& constant) {
        TensorProto rest;
        from_extra(constant.extra, rest);
        NodeProto node;
        node.set_op_type("Constant");
        node.add_output(constant.name);
        if (!rest.name().empty())
            node.set_name(node_names_.fresh(rest.name()));
        if (rest.has_doc_string())
            node.set_doc_string(rest.doc_string());
        node.mutable_metadata_props()->Swap(rest.mutable_metadata_props());
        AttributeProto& value = *node.add_attribute();
        const bool is_dense = constant.encoding == Encoding::dense || shared_.opset < 11;
        value.set_name(is_dense ? "value" : "sparse_value");
        value.set_type(is_dense ? AttributeProto::TENSOR : AttributeProto::SPARSE_TENSOR);
        if (is_dense)
            shared_.store(constant.tensor, *value.mutable_t());
        else
            write_sparse(constant.tensor, *value.mutable_sparse_tensor());
        emit(node);
    }

    void write_initializer(const Constant& constant) {
        shared_.has_initializers = true;
        TensorProto head;
        from_extra(constant.extra, head);
        head.set_name(constant.name);
        const Tensor& tensor = constant.tensor;
        if (constant.encoding != Encoding::dense) {
            onnx::SparseTensorProto& sparse = *proto_.add_sparse_initializer();
            *sparse.mutable_values() = std::move(head);
            write_sparse(tensor, sparse);
            return;
        }
        if (stream_ == nullptr || tensor.dtype() == DType::string || tensor.bytes().size() < 65536) {
            shared_.store(tensor, head);
        } else if (!shared_.store_outside(tensor, head)) {
            describe_tensor(tensor, head);
            append_initializer(*stream_, head, tensor);
            return;
        }
        if (stream_ != nullptr)
            append_initializer(*stream_, head, {});
        else
            *proto_.add_initializer() = std::move(head);
    }

    void emit(NodeProto& node) {
        shared_.domains.insert(node.domain());
        if (stream_ != nullptr)
            append_node(*stream_, node);
        else
            *proto_.add_node() = std::move(node);
    }

    void emit(std::string_view op, std::initializer_list<std::string_view> inputs, std::string_view output) {
        NodeProto node;
        node.set_op_type(op);
        for (const std::string_view input : inputs)
            node.add_input(input);
        node.add_output(output);
        emit(node);
    }

    void write_node(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        NodeProto& proto = scratch_;
        from_extra(node.extra, proto);
        AttributeProtos remarks;
        remarks.Swap(proto.mutable_attribute());
        if (node.callee || node.op.domain().empty()) // the rest may come from a node that it replaced
            proto.clear_overload();
        if (needs_lowering(node, shared_.opset)) {
            write_old_form(id, proto);
        } else {
            write_operator(node.op, node.attributes, proto);
            for (const ir::ValueId input : node.inputs())
                proto.add_input(input ? name(input) : "");
        }
        set_name(node.name, proto);
        if (node.callee && !shared_.add(*node.callee).empty())
            proto.set_overload(shared_.add(*node.callee));
        for (const ir::Body& body : node.bodies) {
            AttributeProto& attribute = *proto.add_attribute();
            attribute.set_name(body.attribute);
            attribute.set_type(AttributeProto::GRAPH);
            GraphWriter inner(body.graph, shared_, names_, *attribute.mutable_g(), nullptr);
            inner.parent_ = this;
            inner.owner_ = &node;
            inner.in_function_ = in_function_;
            inner.lists_constants_ = lists_constants_;
            for (std::size_t i = 0; i < node.capture_count; ++i)
                inner.outer_values_.emplace(body.graph.captures()[i].index, node.captures()[i]);
            inner.write();
        }
        write_results(node, proto);
        restore_remarks(remarks, *proto.mutable_attribute());
        drop_stale_sharding(proto);
        emit(proto);
    }

    /// ONNX Runtime refuses two nodes of one name.
    void set_name(const std::string& wanted, NodeProto& proto) {
        if (!wanted.empty())
            proto.set_name(node_names_.claim(wanted) ? wanted : node_names_.fresh(wanted));
    }

    static void write_operator(ir::Op op, const ir::Attributes& attributes, NodeProto& proto) {
        proto.set_op_type(op.name());
        if (!op.domain().empty())
            proto.set_domain(op.domain());
        for (const auto& [key, value] : attributes)
            write_attribute(key, value, *proto.add_attribute());
    }

    void write_old_form(ir::NodeId id, NodeProto& proto) {
        const std::optional<OldForm> form = lower(graph_, id, shared_.opset);
        if (!form)
            fail("opset ", shared_.opset, " cannot express ", describe(graph_, id), "; it needs opset ",
                 opset_needed(graph_, id, shared_.opset).value_or(schema::newest_opset()));
        write_operator(form->op, form->attributes, proto);
        for (const Operand& input : form->inputs) {
            const std::string_view text = input.value ? name(input.value) : input ? names_.fresh("constant") : "";
            if (input.constant)
                add_constant({ir::ValueId::none, text, input.constant, nullptr}, false);
            proto.add_input(text);
        }
    }

    void write_results(const ir::Node& node, NodeProto& proto) {
        const schema::Schema* form =
            node.callee ? nullptr : schema::find(node.op, node.legacy ? shared_.opset : INT64_MAX);
        const ir::Meaning* meaning = ops::meaning_of(node);
        const std::size_t required = meaning != nullptr         ? meaning->least_outputs(node)
                                     : node.outputs.size() == 1 ? 1
                                                                : 0;
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
            const ir::Value& value = graph_[node.outputs[slot]];
            const schema::Parameter* parameter = form != nullptr ? parameter_at(form->outputs, slot) : nullptr;
            const bool is_optional =
                parameter != nullptr ? parameter->arity == schema::Parameter::Arity::optional : slot >= required;
            const bool left_out = is_optional && value.name.empty() && !value.is_used();
            proto.add_output(left_out ? "" : name(node.outputs[slot]));
            if (!left_out && !value.is_output())
                write_inner_type(value, proto.output(static_cast<int>(slot)), is_opaque(node));
        }
        // The number of a BatchNormalization's outputs tells its mode.
        while ((form != nullptr || meaning != nullptr) && proto.output_size() > 1 && proto.output().rbegin()->empty() &&
               !node.op.is("BatchNormalization"))
            proto.mutable_output()->RemoveLast();
    }

    /// Nothing else could tell a reader what an unknown operator gives, so there the file's word stands.
    void write_inner_type(const ir::Value& value, const std::string& text, bool is_unknown) {
        const bool is_shaped = value.facts.kind == ir::Facts::Kind::tensor && value.facts.shape.has_rank();
        const bool is_wanted = is_unknown || (is_shaped && shared_.typed == Typed::all && shared_.declares_sizes);
        if (!value.extra && (!is_wanted || in_function_))
            return;
        onnx::ValueInfoProto& info = scratch_info_;
        from_extra(value.extra, info);
        info.set_name(text);
        if (is_unknown && !in_function_)
            declare(declarable(value.facts), End::output, info);
        else if (!in_function_)
            shared_.inner_types.declare(declarable(value.facts), info);
        if (!info.has_type())
            return;
        if (stream_ != nullptr)
            append_value_info(*stream_, info);
        else
            *proto_.add_value_info() = info;
    }

    [[nodiscard]] ir::Facts declarable(const ir::Facts& facts) const {
        return shared_.declares_sizes || facts.constant ? facts : without_numbers(facts);
    }

    /// Identity takes a sequence from opset 14, and an optional from 16.
    void write_copy(ir::ValueId value, std::string_view source, std::string_view text) {
        const ir::Facts& facts = graph_[value].facts;
        const ir::Node* producer = graph_.producer(value);
        if (shared_.opset < 14 && facts.kind == ir::Facts::Kind::sequence) {
            if (facts.dtype == DType::undefined)
                fail("opset ", shared_.opset, " cannot copy the sequence ", quote(source), "; it needs opset 14");
            const std::string_view item = names_.fresh("constant"), longer = names_.fresh("sequence");
            add_constant({ir::ValueId::none, item, Tensor::borrow(facts.dtype, {0}, {}, nullptr), nullptr}, false);
            emit("SequenceInsert", {source, item}, longer);
            emit("SequenceErase", {longer}, text);
        } else if (shared_.opset < 16 && producer != nullptr && producer->op.is("Optional")) {
            NodeProto again;
            write_operator(producer->op, producer->attributes, again);
            if (producer->input(0))
                again.add_input(name(producer->input(0)));
            again.add_output(text);
            emit(again);
        } else {
            emit("Identity", {source}, text);
        }
    }

    void write_output(const ir::Graph::Output& output, std::string_view text) {
        const std::string_view source = name(output.value);
        if (source != text && copied_.claim(text))
            write_copy(output.value, source, text);
        onnx::ValueInfoProto& info = *proto_.add_output();
        from_extra(output.extra, info);
        info.set_name(text);
        const ir::Facts& facts = graph_[output.value].facts;
        if (!in_function_)
            declare(declarable(facts), owner_ != nullptr ? End::body_output : End::output, info);
        if (stream_ != nullptr && !output.extra && !info.has_type())
            fail("the type of the output ", quote(text), " is not known, and ONNX requires it");
    }

    const ir::Graph& graph_;
    Shared& shared_;
    Names& names_;
    Names::Scope& scope_;
    GraphProto& proto_;
    Pieces* stream_;
    /// Of a body: the writer of the graph around it, and its node there.
    GraphWriter* parent_ = nullptr;
    const ir::Node* owner_ = nullptr;
    /// By the id of each capture.
    std::unordered_map<std::uint32_t, ir::ValueId> outer_values_;
    bool in_function_ = false, lists_constants_ = false;
    std::vector<bool> wanted_;
    std::vector<Constant> constants_;
    UniqueNames node_names_, copied_;
    NodeProto scratch_;
    onnx::ValueInfoProto scratch_info_;
};

void write_function(const ir::Function& function, Shared& shared, onnx::FunctionProto& proto) {
    from_extra(function.source, proto);
    proto.set_name(function.op.name());
    proto.set_domain(function.op.domain());
    if (const std::string& overload = shared.add(function); !overload.empty())
        proto.set_overload(overload);
    for (const std::string& name : function.required)
        proto.add_attribute(name);
    AttributeProtos remarks;
    remarks.Swap(proto.mutable_attribute_proto());
    for (const auto& [name, value] : function.defaults)
        write_attribute(name, value, *proto.add_attribute_proto());
    restore_remarks(remarks, *proto.mutable_attribute_proto());
    Names names(function.body, false);
    GraphProto body;
    GraphWriter(function.body, shared, names, body, nullptr).write_function();
    for (const auto& input : body.input())
        proto.add_input(input.name());
    for (const auto& output : body.output())
        proto.add_output(output.name());
    proto.mutable_node()->Swap(body.mutable_node());
    std::set<std::string_view> declared;
    for (const auto* list : {&body.input(), &body.value_info(), &body.output()})
        for (const onnx::ValueInfoProto& info : *list)
            if (info.has_type() && declared.insert(info.name()).second)
                *proto.add_value_info() = info;
}

void add_import(google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports, const ir::Opset& opset) {
    onnx::OperatorSetIdProto& entry = *imports.Add();
    entry.set_domain(opset.domain);
    entry.set_version(opset.version);
}

bool calls_functions(const ir::Graph& graph) {
    for (const ir::NodeId id : graph.order())
        if (graph[id].callee ||
            std::ranges::any_of(graph[id].bodies, [](const ir::Body& body) { return calls_functions(body.graph); }))
            return true;
    return false;
}

/// The first IR version that has all that the model uses.
std::int64_t ir_version_needed(const onnx::ModelProto& model, bool has_unlisted_initializers) {
    std::int64_t version = has_unlisted_initializers ? 4 : 3;
    for (const onnx::FunctionProto& function : model.functions())
        version = std::max<std::int64_t>(version, function.has_overload()               ? 10
                                                  : !function.attribute_proto().empty() ? 9
                                                                                        : 8);
    return version;
}

} // namespace

Pieces write_model(const ir::Model& model, ExternalData* external, Typed typed) {
    ir::Model imports;
    imports.opsets = model.opsets;
    onnx::ModelProto proto;
    from_extra(model.extra, proto);
    const std::int64_t standard = model.opset() != 0 ? model.opset() : usual_opset(model.ir_version);
    Shared shared{.opset = standard,
                  .external = external,
                  .typed = typed,
                  .declares_sizes = library_agrees(model.graph, standard),
                  .keeps_training = keeps_training(model.graph, proto),
                  .inner_types = InnerTypes(standard)};
    const auto version_of = [&](const std::string& domain) {
        if (imports.opset(domain) == 0)
            imports.set_opset(domain, domain.empty() ? shared.opset : 1);
        return imports.opset(domain);
    };
    for (const auto& function : model.functions)
        shared.add(*function);

    Names names(model.graph, true);
    GraphProto graph;
    Pieces pieces;
    GraphWriter writer(model.graph, shared, names, graph, &pieces);
    // Where no constant was an input, IR version 4 means the same and keeps the list of inputs.
    const bool lists_constants = model.ir_version < 4 && !graph.input().empty() && !calls_functions(model.graph);
    writer.write_main(lists_constants);
    for (const std::string& domain : shared.domains)
        version_of(domain);

    proto.clear_graph();
    if (!shared.keeps_training)
        proto.clear_training_info();
    for (std::size_t i = 0; i < shared.functions.size(); ++i) { // writing one may add its callees
        shared.domains.clear();
        onnx::FunctionProto& function = *proto.add_functions();
        write_function(*shared.functions[i], shared, function);
        for (const std::string& domain : shared.domains)
            add_import(*function.mutable_opset_import(), {domain, version_of(domain)});
    }
    for (const ir::Opset& opset : imports.opsets)
        add_import(*proto.mutable_opset_import(), opset);
    proto.set_ir_version(
        std::max(model.ir_version, ir_version_needed(proto, shared.has_initializers && !lists_constants)));
    return join_model(proto, graph, std::move(pieces));
}

} // namespace reweave::io
