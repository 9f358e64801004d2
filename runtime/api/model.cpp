#include "api/access.hpp"
#include "graph/names.hpp"
#include "io/io.hpp"
#include "io/opset.hpp"
#include "io/sizes.hpp"
#include "ops/defaults.hpp"
#include "ops/infer.hpp"
#include "optimize/opset.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave {
namespace {

using detail::Access;

template <class Id> const auto& resolve(const ir::Graph* graph, Id id) {
    if (graph == nullptr)
        fail("the value or node is absent");
    if (id.index >= (std::is_same_v<Id, ir::NodeId> ? graph->node_limit() : graph->value_limit()))
        fail("the value or node is no longer in its model");
    return (*graph)[id];
}

template <class Handle, class Ids> std::vector<Handle> handles(const ir::Graph& graph, const Ids& ids) {
    std::vector<Handle> result;
    result.reserve(ids.size());
    for (const auto id : ids)
        result.push_back(Access::handle<Handle>(graph, id));
    return result;
}

std::optional<Attribute> to_public(const ir::Attribute& attribute) {
    const auto convert = []<class T>(const T& value) -> std::optional<Attribute> {
        if constexpr (std::is_constructible_v<Attribute, T>)
            return value;
        else
            return std::nullopt;
    };
    return std::visit(convert, attribute);
}

ir::Shape to_shape(const std::vector<Dimension>& shape, std::uint64_t key) {
    std::vector<ir::Dim> dims;
    for (const Dimension& dim : shape) {
        if (dim.size && *dim.size < 0)
            fail("a dimension cannot be ", *dim.size, "; give an unknown one a name");
        const bool unknown = dim.symbol.empty() || dim.symbol.starts_with('?');
        dims.push_back(dim.size  ? ir::Dim(*dim.size)
                       : unknown ? ir::Dim::unknown(mix(key, dims.size()))
                                 : ir::Dim::symbol(dim.symbol));
    }
    return dims;
}

/// Checks the names and kinds of attributes, which inference does not.
ir::Attributes checked_attributes(ir::Op op, const Attributes& attributes) {
    const schema::Schema* definition = schema::find(op);
    if (definition == nullptr && op.domain().empty())
        fail("ONNX has no operator ", quote(op.name()));
    ir::Attributes result;
    for (const auto& [name, value] : attributes) {
        const schema::AttributeSchema* known = definition != nullptr ? definition->attribute(name) : nullptr;
        if (definition != nullptr && (known == nullptr || static_cast<std::size_t>(known->kind) != value.index()))
            fail<TypeError>(op, " has no attribute ", quote(name), known != nullptr ? " of that type" : "");
        std::visit([&](const auto& content) { result.set(name, content); }, value);
    }
    for (std::size_t i = 0; definition != nullptr && i < definition->attributes.size(); ++i)
        if (definition->attributes[i].required && !result.has(definition->attributes[i].name))
            fail<TypeError>(op, " needs the attribute ", quote(definition->attributes[i].name));
    return result;
}

/// On a copy, so that a refusal leaves the model as it was.
void fix_sizes_or_nothing(ir::Model& model, const io::Sizes& sizes) {
    ir::Model fixed = model;
    io::fix_sizes(fixed, sizes);
    model = std::move(fixed);
}

} // namespace

Dimension detail::to_dimension(const ir::Dim& dim) {
    return dim.is_known() ? Dimension(dim.value()) : Dimension(dim.name().value_or(to_string(dim)));
}

Model Access::model(ir::Model model) {
    Model result(1);
    *result.model_ = std::move(model);
    result.opset_ = result.model_->opset();
    return result;
}

ir::ValueId Access::id(const ir::Graph& graph, Value value) {
    if (!value)
        return {};
    if (value.graph_ != &graph)
        fail("the value ", quote(value.name()), " belongs to another graph");
    const ir::Value& target = resolve(&graph, ir::ValueId{value.index_});
    if (target.producer ? graph[target.producer].removed
                        : target.kind == ir::Value::Kind::constant && !target.facts.constant)
        fail("the value is no longer in its model");
    return {value.index_};
}

Builder Access::builder(ir::Graph& graph, std::int64_t opset, std::uint32_t position) {
    Builder result;
    result.graph_ = &graph;
    result.opset_ = opset;
    result.position_ = position;
    return result;
}

std::string Value::name() const {
    resolve(graph_, ir::ValueId{index_});
    return ir::public_name(*graph_, {index_});
}

DType Value::dtype() const {
    return resolve(graph_, ir::ValueId{index_}).facts.dtype;
}

std::optional<std::vector<Dimension>> Value::shape() const {
    const ir::Shape& shape = resolve(graph_, ir::ValueId{index_}).facts.shape;
    std::vector<Dimension> dims(shape.rank());
    std::ranges::transform(shape.dims(), dims.begin(), detail::to_dimension);
    return shape.has_rank() ? std::optional(dims) : std::nullopt;
}

Tensor Value::constant() const {
    return resolve(graph_, ir::ValueId{index_}).facts.constant;
}

Node Value::producer() const {
    const ir::NodeId node = resolve(graph_, ir::ValueId{index_}).producer;
    return Access::handle<Node>(*graph_, node);
}

std::vector<Use> Value::uses() const {
    std::vector<Use> result;
    for (const ir::Use use : resolve(graph_, ir::ValueId{index_}).uses)
        result.push_back({Access::handle<Node>(*graph_, use.node), use.operand});
    return result;
}

bool Value::is_output() const {
    return resolve(graph_, ir::ValueId{index_}).is_output();
}

std::string Node::op() const {
    return resolve(graph_, ir::NodeId{index_}).op.name();
}

std::string Node::domain() const {
    return resolve(graph_, ir::NodeId{index_}).op.domain();
}

std::string Node::name() const {
    return resolve(graph_, ir::NodeId{index_}).name;
}

std::vector<Value> Node::inputs() const {
    const ir::Node& node = resolve(graph_, ir::NodeId{index_});
    return handles<Value>(*graph_, node.inputs());
}

std::vector<Value> Node::outputs() const {
    const ir::Node& node = resolve(graph_, ir::NodeId{index_});
    return handles<Value>(*graph_, node.outputs);
}

std::optional<Attribute> Node::attribute(std::string_view name) const {
    resolve(graph_, ir::NodeId{index_});
    const std::optional<ir::Attribute> found = ops::effective_attribute(*graph_, {index_}, name);
    return found ? to_public(*found) : std::nullopt;
}

Attributes Node::attributes() const {
    Attributes result;
    for (const auto& [name, value] : resolve(graph_, ir::NodeId{index_}).attributes)
        if (const std::optional<Attribute> converted = to_public(value))
            result.emplace(name, *converted);
    return result;
}

std::vector<Node> Node::body(std::string_view attribute) const {
    for (const ir::Body& body : resolve(graph_, ir::NodeId{index_}).bodies)
        if (body.attribute == attribute)
            return handles<Node>(body.graph, body.graph.order());
    fail(op(), " has no body ", quote(attribute));
}

Value Builder::constant(Tensor tensor, std::string name) {
    if (!tensor)
        fail("a constant needs a tensor");
    return Access::handle<Value>(*graph_, graph_->add_constant(std::move(tensor), std::move(name)));
}

Value Builder::node(std::string_view op, const std::vector<Value>& inputs, const Attributes& attributes) {
    return node(op, inputs, attributes, 1)[0];
}

std::vector<Value> Builder::node(std::string_view name, const std::vector<Value>& inputs, const Attributes& attributes,
                                 std::size_t outputs) {
    const std::size_t dot = name.rfind('.');
    const ir::Op op = dot == std::string_view::npos ? ir::Op(name) : ir::Op(name.substr(dot + 1), name.substr(0, dot));
    std::vector<ir::ValueId> operands(inputs.size());
    std::ranges::transform(inputs, operands.begin(), [&](Value input) { return Access::id(*graph_, input); });
    const auto start = graph_->checkpoint();
    const ir::NodeId id =
        graph_->add_node(op, std::move(operands), outputs, checked_attributes(op, attributes), position_);
    try {
        ops::infer(*graph_, id);
        // In a replacement the engine checks this, and holds the rewrite back.
        if (!position_ && op.domain().empty() && !io::expressible(*graph_, id, opset_))
            fail<TypeError>("opset ", opset_, " cannot express it");
    } catch (const TypeError& error) {
        graph_->roll_back(start);
        fail<TypeError>("cannot add the ", op, " node: ", error.what());
    }
    return handles<Value>(*graph_, (*graph_)[id].outputs);
}

void Builder::declare(Value result, DType type, const std::vector<Dimension>& shape, Value like) {
    const ir::ValueId id = Access::id(*graph_, result);
    const ir::Node* node = graph_->producer(id);
    if (node == nullptr || schema::find(node->op) != nullptr)
        fail("only an output of a custom operator can be declared");
    ir::Facts& facts = (*graph_)[id].facts;
    facts.kind = ir::Facts::Kind::tensor;
    facts.dtype = type;
    facts.shape = like ? (*graph_)[Access::id(*graph_, like)].facts.shape : to_shape(shape, facts.identity);
}

void Builder::declare(Value result, DType type, const std::vector<Dimension>& shape) {
    declare(result, type, shape, {});
}

void Builder::declare(Value result, Value like) {
    declare(result, like.dtype(), {}, like);
}

Model::Model(std::int64_t opset) : model_(std::make_unique<ir::Model>()) {
    if (opset < 1 || (opset > 1 && opset > schema::newest_opset()))
        fail("there is no opset ", opset, "; the newest is ", schema::newest_opset());
    model_->graph.name = "graph";
    model_->set_opset("", opset);
    graph_ = &model_->graph;
    opset_ = opset;
}

Model::Model(const Model& other) : Builder(other), model_(std::make_unique<ir::Model>(*other.model_)) {
    graph_ = &model_->graph;
}

Model::Model(Model&& other) noexcept = default;
Model::~Model() = default;

Model& Model::operator=(Model other) noexcept {
    Builder::operator=(other);
    model_ = std::move(other.model_);
    return *this;
}

Value Model::add_input(const std::string& name, DType type, const std::vector<Dimension>& shape) {
    if (name.empty() || value(name))
        fail("an input needs a name of its own, not ", quote(name));
    return Access::handle<Value>(*graph_,
                                 graph_->add_input(name, ir::Facts::tensor(type, to_shape(shape, hash_text(name)))));
}

void Model::add_output(const std::string& name, Value output) {
    const ir::ValueId id = Access::id(*graph_, output);
    const Value namesake = value(name);
    if (!id || name.empty() || (namesake && (namesake != output || output.is_output())))
        fail("an output needs a value, and a name of its own, not ", quote(name));
    graph_->add_output(id, name);
}

std::int64_t Model::opset() const {
    return opset_;
}

void Model::set_opset(std::int64_t opset) {
    optimizing::move_to_opset(*model_, opset);
    opset_ = opset;
}

void Model::fix_shape(const std::string& input, const std::vector<std::int64_t>& sizes) {
    fix_sizes_or_nothing(*model_, {.shapes = {{input, sizes}}});
}

void Model::fix_dimension(const std::string& name, std::int64_t size) {
    fix_sizes_or_nothing(*model_, {.dims = {{name, size}}});
}

std::vector<Value> Model::inputs() const {
    return handles<Value>(*graph_, graph_->inputs());
}

std::vector<Value> Model::outputs() const {
    std::vector<Value> result;
    for (const ir::Graph::Output& output : graph_->outputs())
        result.push_back(Access::handle<Value>(*graph_, output.value));
    return result;
}

std::vector<Node> Model::nodes() const {
    return handles<Node>(*graph_, graph_->order());
}

Value Model::value(std::string_view name) const {
    return Access::handle<Value>(*graph_, ir::find_value(*graph_, name));
}

Model load(const std::string& path) {
    return Access::model(io::load(path));
}

Model load_bytes(std::span<const std::byte> bytes) {
    return Access::model(io::load_bytes(bytes));
}

Model load_bytes(std::string_view bytes) {
    return load_bytes(std::as_bytes(std::span(bytes)));
}

void save(const Model& model, const std::string& path) {
    io::save(internal(model), path);
}

std::string save_bytes(const Model& model) {
    return io::save_bytes(internal(model));
}

} // namespace reweave
