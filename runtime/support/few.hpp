// An array whose size is known only at run time, and which allocates only if that is large.
#pragma once

#include <array>
#include <span>
#include <vector>

namespace reweave {

template <class T, std::size_t usual = 4> class Few {
  public:
    explicit Few(std::size_t size)
        : many_(size > usual ? size : 0), items_(size > usual ? many_.data() : few_.data(), size) {}
    Few(const Few&) = delete;
    Few& operator=(const Few&) = delete;
    ~Few() = default;

    T& operator[](std::size_t index) { return items_[index]; }
    [[nodiscard]] std::span<T> all() { return items_; }

  private:
    std::array<T, usual> few_{};
    std::vector<T> many_;
    std::span<T> items_;
};

} // namespace reweave
