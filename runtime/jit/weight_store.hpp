// The large constants of one session. Each is held once: packed if a product reads it, or else as it is.
//
// Code for other sizes may have to be made later, from a graph that needs the constants as they
// were. A constant whose packed form has all its elements is therefore let go, and unpacked then.
#pragma once

#include "codegen/weights.hpp"
#include "graph/graph.hpp"
#include "jit/thread_pool.hpp"

#include <unordered_map>

namespace reweave::jit {

struct PackedWeight {
    codegen::Packing packing;
    /// Set by `WeightStore::commit`.
    std::shared_ptr<float> data;
    /// Of codes.
    std::vector<std::uint32_t> remainders;
};

/// Not for two threads at once.
class WeightStore {
  public:
    /// One constant, for all that have its bytes.
    struct Weight;

    std::shared_ptr<const PackedWeight> pack(const Tensor& constant, codegen::Packing packing);
    /// The constant, to be read where it is. It does not depend on the model's file.
    Tensor keep(const Tensor& constant);
    /// Packs all that was asked for, into one block in that order, and lets go of each source when it is done.
    void commit(ThreadPool& pool);

    std::shared_ptr<Weight> intern(const Tensor& constant);
    /// Its bytes, which are held until the next `commit`.
    Tensor restore(const std::shared_ptr<Weight>& weight);
    /// Of the constants, packed or not, that are held now.
    [[nodiscard]] std::size_t bytes() const;

  private:
    struct Request {
        std::shared_ptr<Weight> weight;
        std::weak_ptr<PackedWeight> packed;
    };

    std::unordered_multimap<std::uint64_t, std::weak_ptr<Weight>> weights_;
    std::vector<std::weak_ptr<const PackedWeight>> packed_;
    /// Since the last commit.
    std::vector<Request> requests_;
    std::vector<std::shared_ptr<Weight>> touched_;
};

/// A graph that is kept in case other code must be made from it. Its large constants are left to the store.
class DormantGraph {
  public:
    DormantGraph(ir::Graph graph, WeightStore& store);

    /// Without those constants; their shapes are there.
    [[nodiscard]] const ir::Graph& outline() const { return graph_; }
    [[nodiscard]] ir::Graph wake(WeightStore& store) const;

  private:
    ir::Graph graph_;
    /// For each value, bodies included, in order; null unless its constant was taken.
    std::vector<std::shared_ptr<WeightStore::Weight>> weights_;
};

} // namespace reweave::jit
