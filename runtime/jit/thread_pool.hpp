// Persistent threads that spin briefly between jobs: a small model has a kernel every 50 microseconds.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace reweave::jit {

class ThreadPool {
  public:
    using Job = std::function<void(std::size_t task, std::size_t thread)>;

    /// The caller is thread 0 of `threads`.
    explicit ThreadPool(std::size_t threads);
    ~ThreadPool();
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;

    [[nodiscard]] std::size_t size() const { return slots_.size(); }
    /// Runs tasks 0 to `count` - 1, and rethrows the exception of the lowest that threw. Task i goes
    /// to thread i, whose cache is likely to hold its data, unless that thread is late.
    void run(std::size_t count, const Job& job);

  private:
    enum class State : std::uint32_t { idle, offered, taken, stopped }; // NOLINT(performance-enum-size): a futex
    struct alignas(128) Slot {
        std::atomic<State> state{State::idle};
    };

    void serve(std::size_t thread);
    void work(std::size_t first, std::size_t thread);
    void stop();

    std::vector<Slot> slots_;
    std::vector<std::thread> workers_;
    // Written only while every slot is idle.
    const Job* job_ = nullptr;
    std::size_t count_ = 0;
    std::atomic<std::size_t> next_{0};
    std::mutex failure_mutex_;
    std::exception_ptr failure_;
    std::size_t failed_task_ = 0;
};

} // namespace reweave::jit
