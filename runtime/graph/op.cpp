#include "graph/op.hpp"

#include "support/hash.hpp"

#include <mutex>
#include <unordered_map>

namespace reweave::ir {

Op::Op(std::string_view name, std::string_view domain) {
    // Append-only, so it is state that no caller can observe.
    static std::mutex lock;
    static std::unordered_multimap<std::uint64_t, Entry> entries;

    if (domain == "ai.onnx")
        domain = "";
    const std::uint64_t hash = mix(hash_text(domain), hash_text(name));
    const std::scoped_lock guard(lock);
    for (auto [at, end] = entries.equal_range(hash); at != end; ++at) {
        entry_ = &at->second;
        if (entry_->name == name && entry_->domain == domain)
            return;
    }
    const auto index = static_cast<std::uint32_t>(entries.size());
    entry_ = &entries.emplace(hash, Entry{std::string(name), std::string(domain), index, hash})->second;
}

std::string to_string(Op op) {
    return op.domain().empty() ? op.name() : op.domain() + "." + op.name();
}

} // namespace reweave::ir
