#include "io/node_order.hpp"

namespace reweave::io {

void Schedule::await(std::size_t node, const std::string& name) {
    waiting_[name].push_back(node);
    ++missing_[node];
}

void Schedule::supply(const std::string& name) {
    const auto at = waiting_.find(name);
    if (at == waiting_.end())
        return;
    for (const std::size_t node : at->second)
        if (--missing_[node] == 0) {
            missing_.erase(node);
            ready_.insert(node);
        }
    waiting_.erase(at);
}

std::optional<std::size_t> Schedule::next() {
    if (ready_.empty())
        return std::nullopt;
    return ready_.extract(ready_.begin()).value();
}

std::optional<Schedule::Stuck>
Schedule::stuck(const std::function<std::vector<std::string>(std::size_t)>& outputs) const {
    if (missing_.empty())
        return std::nullopt;
    std::map<std::string, std::size_t> producers;
    for (const auto& entry : missing_)
        for (std::string& name : outputs(entry.first))
            producers.emplace(std::move(name), entry.first);
    std::map<std::size_t, const std::string*> wanted;
    for (const auto& [name, nodes] : waiting_) {
        if (!producers.contains(name))
            return Stuck{nodes.front(), name, false};
        for (const std::size_t node : nodes)
            wanted.emplace(node, &name);
    }
    // Each waits for another, so a walk of as many steps as there are nodes ends on a cycle.
    std::size_t node = missing_.begin()->first;
    for (std::size_t step = 0; step < missing_.size(); ++step)
        node = producers[*wanted[node]];
    return Stuck{node, *wanted[node], true};
}

} // namespace reweave::io
