#include "jit/thread_pool.hpp"

#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <system_error>
#include <utility>

namespace reweave::jit {
namespace {

constexpr double spin_milliseconds = 2;

/// Waits a moment. Every so often it offers the core to others, in case they are who is awaited.
void relax(unsigned round) {
    if (round % 256 == 255) {
        std::this_thread::yield();
        return;
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

} // namespace

ThreadPool::ThreadPool(std::size_t threads) : slots_(threads) {
    try {
        for (std::size_t thread = 1; thread < threads; ++thread)
            workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error& error) {
        stop();
        fail("cannot start ", threads, " threads: ", error.what());
    }
}

ThreadPool::~ThreadPool() {
    stop();
}

void ThreadPool::stop() {
    for (Slot& slot : slots_) {
        slot.state = State::stopped;
        slot.state.notify_one();
    }
    for (std::thread& worker : workers_)
        worker.join();
}

void ThreadPool::serve(std::size_t thread) {
    std::atomic<State>& state = slots_[thread].state;
    for (;;) {
        const Stopwatch waited;
        for (unsigned round = 0; state.load(std::memory_order_relaxed) == State::idle; ++round) {
            relax(round);
            if (round % 256 == 0 && waited.milliseconds() > spin_milliseconds)
                state.wait(State::idle);
        }
        State seen = State::offered;
        if (state.compare_exchange_strong(seen, State::taken)) {
            work(thread, thread);
            state.store(State::idle, std::memory_order_release);
        } else if (seen == State::stopped) {
            return;
        }
    }
}

void ThreadPool::work(std::size_t first, std::size_t thread) {
    for (std::size_t task = first; task<count_; task = count_> size() ? next_++ : count_) {
        try {
            (*job_)(task, thread);
        } catch (...) {
            const std::scoped_lock lock(failure_mutex_);
            if (!failure_ || task < failed_task_) {
                failure_ = std::current_exception();
                failed_task_ = task;
            }
        }
    }
}

void ThreadPool::run(std::size_t count, const Job& job) {
    job_ = &job;
    count_ = count;
    next_.store(size(), std::memory_order_relaxed);
    const std::size_t helpers = std::min(count, size());
    for (std::size_t thread = 1; thread < helpers; ++thread) {
        slots_[thread].state = State::offered;
        slots_[thread].state.notify_one();
    }
    work(0, 0);
    for (std::size_t thread = 1; thread < helpers; ++thread)
        if (State seen = State::offered; slots_[thread].state.compare_exchange_strong(seen, State::idle))
            work(thread, 0);
    for (std::size_t thread = 1; thread < helpers; ++thread)
        for (unsigned round = 0; slots_[thread].state.load(std::memory_order_acquire) != State::idle; ++round)
            relax(round);
    if (failure_)
        std::rethrow_exception(std::exchange(failure_, nullptr));
}

} // namespace reweave::jit
