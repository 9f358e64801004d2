// An e-graph over one region: classes of values that the laws prove equal.
//
// Its analyses are the element type, the shape, and whether a class is constant. Commutativity and
// associativity are built in, since applying them as equations makes 3^n nodes of a product of n
// factors: such a product is one *chain*, a node whose children are a sorted multiset.
//
// The real graph serves as scratch space, so that inference and guards see true names, constants and
// ranges. All that is added to it is taken back when the e-graph is destroyed.
#pragma once

#include "laws/library.hpp"

#include <deque>
#include <unordered_map>

namespace reweave::laws {

using ClassId = std::uint32_t;
using ENodeId = std::uint32_t;
using HeadId = std::uint32_t;
using TypeId = std::uint32_t;
using Classes = std::vector<ClassId>;
/// No class, node or head. As a result: the node would be ill-typed, or the opset lacks it.
constexpr std::uint32_t none = 0xFFFFFFFF;
/// The class of an optional input that is left out.
constexpr ClassId absent = 0;
/// A chain up to this long is matched in every way; a longer one is folded pair by pair.
constexpr std::size_t short_chain = 8;
/// Constants up to this many elements are evaluated and compared during the search.
constexpr std::size_t small_constant = 64;

/// What the search minimises: arithmetic, bytes moved, and a little for being a node at all.
double price(const ir::Graph& graph, ir::NodeId node);

/// A constant that folding has made is used only if it has not overflowed.
bool is_finite(const Tensor& tensor);

/// The difference of two sorted multisets.
Classes without(const Classes& all, const Classes& some);

/// An operator with its attributes.
struct Head {
    ir::Node prototype;
    std::size_t arity = 0;
    bool commutative = false, chain = false;
    /// Its result's type and its price follow from its operands' types alone.
    bool by_type = false;
    /// A matrix product, a reduction or the like.
    bool heavy = false;
};

struct ENode {
    /// `none` for a leaf.
    HeadId head = none;
    Classes children = {};
    ClassId owner = none;
    /// Meaningless for a chain of more than two, which must be grouped before it can be extracted.
    double price = 0;
    /// In the real graph; made on demand.
    ir::ValueId value = {};
    /// The region has this node already.
    bool original = false;
    /// A better form of it is in its class, so no law is matched against it.
    bool inert = false;
    bool grouped = false;
};

struct EClass {
    /// A `folded` class is computed from constants, but too large to evaluate unless it is chosen.
    enum class Kind : std::uint8_t { computed, leaf, folded, stored };

    std::vector<ENodeId> nodes;
    TypeId type = 0;
    Kind kind = Kind::computed;
    /// The node that gives the class its kind. Following seeds never leads round a cycle.
    ENodeId seed = none;

    [[nodiscard]] bool is_constant() const { return kind >= Kind::folded; }
};

class EGraph {
  public:
    EGraph(ir::Graph& graph, const Library& library, std::int64_t opset);
    EGraph(const EGraph&) = delete;
    EGraph& operator=(const EGraph&) = delete;
    ~EGraph() { graph_.roll_back(start_); }

    // References stay valid as the e-graph grows, but a class's list of nodes does not.
    [[nodiscard]] ClassId find(ClassId id) const;
    const EClass& operator[](ClassId id) const { return classes_[find(id)]; }
    [[nodiscard]] const ENode& node(ENodeId id) const { return nodes_[id]; }
    ENode& node(ENodeId id) { return nodes_[id]; }
    [[nodiscard]] const Head& head(HeadId id) const { return heads_[id]; }
    [[nodiscard]] bool is_chain(const ENode& node) const { return node.head != none && heads_[node.head].chain; }
    /// Of some value with the class's element type and shape.
    [[nodiscard]] const ir::Facts& type(ClassId id) const { return graph_[types_[(*this)[id].type].example].facts; }
    /// The size of a value, with a typical number for each symbolic dimension.
    [[nodiscard]] double bytes(ClassId id) const { return types_[(*this)[id].type].bytes; }
    /// Unset unless the class is a stored constant.
    [[nodiscard]] Tensor constant(ClassId id) const;
    [[nodiscard]] std::size_t node_count() const { return nodes_.size(); }
    [[nodiscard]] std::size_t class_limit() const { return classes_.size(); }
    [[nodiscard]] std::size_t merges() const { return merges_; }
    [[nodiscard]] const Library& library() const { return library_; }
    [[nodiscard]] ir::Graph& graph() const { return graph_; }
    [[nodiscard]] ir::Graph::Checkpoint start() const { return start_; }

    HeadId head_of(const ir::Node& node, std::size_t arity);
    HeadId head_of(ir::Op op, std::size_t arity);

    /// A value from outside the region. Unless `may_fold`, what is computed from it is not free.
    ClassId add_leaf(ir::ValueId value, bool may_fold = true);
    ClassId add_constant(const Tensor& tensor);
    /// A node of the region, after those that it reads.
    ENodeId add_original(ir::NodeId id);
    /// The node exactly as given.
    ClassId add(HeadId head, Classes children);
    /// The same, but children that are chains of this head join a short chain, and a chain of one is its child.
    ClassId add_flat(HeadId head, Classes children);
    /// The class of a value, adding what the interpreter has built of it.
    ClassId import(ir::ValueId value);
    /// The node that `add` has made of these; `none` if it has not.
    [[nodiscard]] ENodeId lookup(HeadId head, const Classes& children) const;

    /// Refuses, and gives false, unless both provably have one element type and shape.
    bool merge(ClassId a, ClassId b);
    /// Restores congruence: nodes with equal children are in one class.
    void rebuild();
    /// The classes that `roots` lead to through nodes that are not inert, children first.
    [[nodiscard]] Classes reachable(std::span<const ClassId> roots, bool through_inert) const;

    ir::ValueId value_of_class(ClassId id) { return value_of_node((*this)[id].seed); }
    ir::ValueId value_of_node(ENodeId id);

  private:
    struct Type {
        ir::ValueId example;
        double bytes;
    };
    struct Typing {
        TypeId type = none;
        double price = 0;
    };

    TypeId type_of(ir::ValueId value);
    ir::ValueId emit(HeadId head, std::vector<ir::ValueId> operands);
    Typing typing_of(ir::ValueId value);
    Typing typing(HeadId head, TypeId first, TypeId second);
    Typing infer(ENode& node);
    void canonicalise(HeadId head, Classes& children) const;
    ClassId insert(ENode node, TypeId type, EClass::Kind kind);
    void fold(ENodeId id);
    void unite(ClassId a, ClassId b);

    ir::Graph& graph_;
    const Library& library_;
    std::int64_t opset_;
    ir::Graph::Checkpoint start_;
    std::deque<Head> heads_;
    std::deque<ENode> nodes_;
    std::deque<EClass> classes_;
    mutable Classes parents_;
    std::vector<Type> types_;
    std::unordered_multimap<std::uint64_t, std::uint32_t> node_table_, constant_table_, type_table_;
    std::unordered_map<std::uint64_t, Typing> typings_;
    std::unordered_map<std::uint32_t, ClassId> value_classes_;
    std::size_t merges_ = 0, merges_rebuilt_ = 0;
};

} // namespace reweave::laws
