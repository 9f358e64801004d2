// Holds back the nodes of an unsorted file until their inputs are there. A sorted one costs nothing.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace reweave::io {

class Schedule {
  public:
    void await(std::size_t node, const std::string& name);
    void supply(const std::string& name);
    [[nodiscard]] bool is_waiting(std::size_t node) const { return missing_.contains(node); }
    /// The first node that waited and now has all its inputs.
    std::optional<std::size_t> next();

    struct Stuck {
        std::size_t node;
        std::string name;
        /// Otherwise nothing defines the name.
        bool in_cycle;
    };

    /// The cause, if nodes still wait after all were seen. `outputs` gives the names that one defines.
    [[nodiscard]] std::optional<Stuck> stuck(const std::function<std::vector<std::string>(std::size_t)>& outputs) const;

  private:
    std::map<std::string, std::vector<std::size_t>> waiting_;
    std::map<std::size_t, std::size_t> missing_;
    std::set<std::size_t> ready_;
};

} // namespace reweave::io
