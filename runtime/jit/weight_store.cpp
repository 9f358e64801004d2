#include "jit/weight_store.hpp"

#include "io/weights.hpp"
#include "jit/memory.hpp"
#include "ops/nibbles.hpp"

#include <algorithm>
#include <utility>

namespace reweave::jit {

using fusion::Int;

struct WeightStore::Weight {
    /// As bytes. Unset while `whole` stands in for it.
    Tensor source;
    Int bytes = 0;
    std::weak_ptr<const void> read_in_place;
    std::vector<std::weak_ptr<PackedWeight>> forms;
    std::shared_ptr<const PackedWeight> whole;
    /// The requests that still need the source.
    int pending = 0;
};

namespace {

using Weight = WeightStore::Weight;

/// A smaller constant is not worth the bookkeeping, and is never left in its file.
constexpr std::size_t least_bytes = 4096;

bool is_large(const Tensor& constant) {
    return constant && (is_plain(constant.dtype()) || ops::is_nibble(constant.dtype())) &&
           constant.bytes().size() >= least_bytes;
}

Tensor off_its_file(const Tensor& tensor) {
    if (!tensor || !io::is_mapped(tensor.owner()))
        return tensor;
    const Tensor copy = Tensor::copy(DType::u8, {std::ssize(tensor.bytes())}, tensor.bytes());
    io::release_pages({tensor.bytes(), tensor.owner()});
    return Tensor::borrow(tensor.dtype(), tensor.shape(), copy.bytes(), copy.owner());
}

/// Once nothing more is to be packed from it. `is_held` if a dormant graph may ask for it.
void settle(Weight& weight, bool is_held) {
    if (!weight.source || !weight.read_in_place.expired())
        return;
    if (weight.whole || !is_held) {
        io::release_pages({weight.source.bytes(), weight.source.owner()});
        weight.source = Tensor();
    } else {
        weight.source = off_its_file(weight.source);
    }
}

template <class Graph, class Visit> void for_values(Graph& graph, const Visit& visit) {
    for (ir::ValueId value{0}; value.index < graph.value_limit(); ++value.index)
        visit(graph[value]);
    for (ir::NodeId node{0}; node.index < graph.node_limit(); ++node.index)
        for (auto& body : graph[node].bodies)
            for_values(body.graph, visit);
}

} // namespace

std::shared_ptr<Weight> WeightStore::intern(const Tensor& constant) {
    const Tensor flat = Tensor::borrow(DType::u8, {std::ssize(constant.bytes())}, constant.bytes(), constant.owner());
    const std::uint64_t key = ir::sample_hash(flat);
    const auto [first, last] = weights_.equal_range(key);
    for (auto entry = first; entry != last; ++entry) {
        if (std::shared_ptr<Weight> known = entry->second.lock()) {
            const Tensor bytes = restore(known);
            if (bytes.size() == flat.size() && (bytes.bytes().data() == flat.bytes().data() || bytes == flat))
                return known;
        }
    }
    const auto weight = std::make_shared<Weight>(Weight{flat, static_cast<Int>(flat.size())});
    weights_.emplace(key, weight);
    return touched_.emplace_back(weight);
}

Tensor WeightStore::restore(const std::shared_ptr<Weight>& weight) {
    if (!weight->source) {
        weight->source = Tensor::zeros(DType::u8, {weight->bytes});
        const codegen::Packing& packing = weight->whole->packing;
        for (Int panel = 0; panel < packing.panels; ++panel)
            unpack(packing, panel, weight->whole->data.get(), weight->whole->remainders,
                   weight->source.mutable_bytes().data());
        touched_.push_back(weight);
    }
    return weight->source;
}

Tensor WeightStore::keep(const Tensor& constant) {
    if (!is_large(constant))
        return off_its_file(constant);
    const std::shared_ptr<Weight> weight = intern(constant);
    weight->source = off_its_file(weight->source);
    // Its readers hold the weight, and through that its bytes.
    std::shared_ptr<const void> owner = weight->read_in_place.lock();
    if (!owner)
        weight->read_in_place = owner = std::make_shared<const std::shared_ptr<Weight>>(weight);
    return Tensor::borrow(constant.dtype(), constant.shape(), weight->source.bytes(), owner);
}

std::shared_ptr<const PackedWeight> WeightStore::pack(const Tensor& constant, codegen::Packing packing) {
    const std::shared_ptr<Weight> weight = intern(constant);
    if (packing.coding) {
        packing.coding->zeros = keep(packing.coding->zeros);
        packing.coding->scales = keep(packing.coding->scales);
    }
    for (const std::weak_ptr<PackedWeight>& form : weight->forms)
        if (std::shared_ptr<PackedWeight> known = form.lock(); known && known->packing == packing)
            return known;
    const auto packed = std::make_shared<PackedWeight>(PackedWeight{std::move(packing)});
    weight->forms.push_back(packed);
    ++weight->pending;
    requests_.push_back({weight, packed});
    packed_.push_back(packed);
    return packed;
}

// In the order of use, fetching beyond one kernel's weights fetches the next's.
void WeightStore::commit(ThreadPool& pool) {
    std::vector<Request> requests = std::exchange(requests_, {});
    std::vector<std::shared_ptr<Weight>> touched = std::exchange(touched_, {});
    const auto bytes_of = [](const PackedWeight& packed) { return fusion::round_up(4 * packed.packing.size(), 64); };
    Int total = 0;
    for (const Request& request : requests)
        if (const auto packed = request.packed.lock())
            total += bytes_of(*packed);
    require_memory(static_cast<double>(total));
    const std::shared_ptr<std::byte> block = allocate(total, "packed weights");
    std::byte* next = block.get();
    for (const Request& request : requests)
        if (const auto packed = request.packed.lock())
            packed->data = {block, reinterpret_cast<float*>(std::exchange(next, next + bytes_of(*packed)))};

    std::erase_if(touched, [](const std::shared_ptr<Weight>& weight) { return weight->pending > 0; });
    for (; !touched.empty(); touched.pop_back())
        settle(*touched.back(), touched.back().use_count() > 1);
    // The largest first: the peak comes at the end, when the last source is held beside all the rest.
    std::ranges::stable_sort(requests, std::greater(), [](const Request& request) { return request.weight->bytes; });
    for (Request& request : requests) {
        const std::shared_ptr<Weight> weight = std::move(request.weight);
        if (const auto packed = request.packed.lock()) {
            const std::byte* source = weight->source.bytes().data();
            codegen::Remainders remainders(packed->packing.coding ? packed->packing.matrices * packed->packing.panels
                                                                  : 0);
            // A task is several panels, so that two threads seldom fill one page.
            const Int panels = packed->packing.panels, tasks = std::min<Int>(panels, static_cast<Int>(pool.size()));
            pool.run(tasks, [&](std::size_t task, std::size_t) {
                const auto end = [&](std::size_t part) { return panels * static_cast<Int>(part) / tasks; };
                for (Int panel = end(task); panel < end(task + 1); ++panel)
                    codegen::pack(packed->packing, panel, source, packed->data.get(), remainders);
            });
            packed->remainders = codegen::table_of(remainders);
            if (!weight->whole && packed->packing.is_whole(weight->bytes))
                weight->whole = packed;
        }
        if (--weight->pending == 0)
            settle(*weight, weight.use_count() > 1);
    }
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
    std::erase_if(packed_, [](const auto& packed) { return packed.expired(); });
}

std::size_t WeightStore::bytes() const {
    std::size_t total = 0;
    for (const auto& [key, entry] : weights_)
        if (const auto weight = entry.lock(); weight && weight->source)
            total += weight->source.bytes().size();
    for (const auto& entry : packed_)
        if (const auto packed = entry.lock())
            total += 4 * (packed->packing.size() + packed->remainders.size());
    return total;
}

DormantGraph::DormantGraph(ir::Graph graph, WeightStore& store) : graph_(std::move(graph)) {
    for_values(graph_, [&](ir::Value& value) {
        weights_.push_back(is_large(value.facts.constant) ? store.intern(std::exchange(value.facts.constant, {}))
                                                          : nullptr);
        value.facts.items = nullptr;
    });
}

ir::Graph DormantGraph::wake(WeightStore& store) const {
    ir::Graph graph = graph_;
    auto next = weights_.begin();
    for_values(graph, [&](ir::Value& value) {
        if (const auto& weight = *next++) {
            const Tensor bytes = store.restore(weight);
            value.facts.constant =
                Tensor::borrow(value.facts.dtype, value.facts.shape.sizes(), bytes.bytes(), bytes.owner());
        }
    });
    return graph;
}

} // namespace reweave::jit
