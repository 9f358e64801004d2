// Persistent threads that spin briefly between jobs: a small model has a kernel every 50 microseconds.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

namespace reweave::jit {

class ThreadPool {
  public:
    using Job = std::function<void(std::size_t task, std::size_t thread)>;

    /// The caller is thread 0 of `threads`.
    explicit ThreadPool(std::size_t threads);
    ~ThreadPool();
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;

    [[nodiscard]] std::size_t size() const { return size_; }
    /// Runs tasks 0 to `count` - 1, and rethrows the exception of the lowest that threw. Task i goes
    /// to thread i, whose cache is likely to hold its data, unless that thread is late. While another
    /// caller has the threads, this one does its tasks alone.
    void run(std::size_t count, const Job& job);
    /// The threads sleep until the next job, and leave their cores to others.
    void rest();

  private:
    /// The threads. They do not survive a `fork`, so the child leaves them behind and starts its own.
    class Crew;

    std::size_t size_;
    std::unique_ptr<Crew> crew_;
    /// The process in which a caller has the crew; 0 if none has.
    std::atomic<unsigned> taken_in_{0};
};

} // namespace reweave::jit
