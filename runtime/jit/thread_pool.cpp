#include "jit/thread_pool.hpp"

#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <exception>
#include <pthread.h>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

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

/// From 1, and greater in the child of each `fork`.
unsigned process_number() {
    static std::atomic<unsigned> number = 1;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++number; });
    return number.load(std::memory_order_relaxed);
}

} // namespace

class ThreadPool::Crew {
  public:
    explicit Crew(std::size_t threads);
    ~Crew() { stop(); }
    Crew(const Crew&) = delete;
    Crew& operator=(const Crew&) = delete;

    void run(std::size_t count, const Job& job);

    const unsigned process = process_number();
    std::atomic<bool> is_resting{false};

  private:
    enum class State : std::uint32_t { idle, offered, taken, stopped }; // NOLINT(performance-enum-size): a futex
    struct alignas(128) Slot {
        std::atomic<State> state{State::idle};
    };

    [[nodiscard]] std::size_t size() const { return slots_.size(); }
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

ThreadPool::Crew::Crew(std::size_t threads) : slots_(threads) {
    try {
        for (std::size_t thread = 1; thread < threads; ++thread)
            workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error& error) {
        stop();
        fail("cannot start ", threads, " threads: ", error.what());
    }
}

void ThreadPool::Crew::stop() {
    for (Slot& slot : slots_) {
        slot.state = State::stopped;
        slot.state.notify_one();
    }
    for (std::thread& worker : workers_)
        worker.join();
}

void ThreadPool::Crew::serve(std::size_t thread) {
    std::atomic<State>& state = slots_[thread].state;
    for (;;) {
        const Stopwatch waited;
        for (unsigned round = 0; state.load(std::memory_order_relaxed) == State::idle; ++round) {
            relax(round);
            if (round % 256 == 0 &&
                (is_resting.load(std::memory_order_relaxed) || waited.milliseconds() > spin_milliseconds))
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

void ThreadPool::Crew::work(std::size_t first, std::size_t thread) {
    const bool has_more = count_ > size();
    for (std::size_t task = first; task < count_; task = has_more ? next_++ : count_) {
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

void ThreadPool::Crew::run(std::size_t count, const Job& job) {
    if (is_resting.load(std::memory_order_relaxed))
        is_resting = false;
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

ThreadPool::ThreadPool(std::size_t threads) : size_(threads), crew_(std::make_unique<Crew>(threads)) {}

ThreadPool::~ThreadPool() {
    if (crew_ && crew_->process != process_number())
        std::ignore = crew_.release();
}

void ThreadPool::rest() {
    const unsigned process = process_number();
    if (taken_in_.exchange(process, std::memory_order_acquire) == process)
        return;
    if (crew_)
        crew_->is_resting = true;
    taken_in_.store(0, std::memory_order_release);
}

void ThreadPool::run(std::size_t count, const Job& job) {
    const unsigned process = process_number();
    if (count <= 1 || size_ == 1 || taken_in_.exchange(process, std::memory_order_acquire) == process) {
        for (std::size_t task = 0; task < count; ++task)
            job(task, 0);
        return;
    }
    const auto give_back = [](std::atomic<unsigned>* taken) { taken->store(0, std::memory_order_release); };
    const std::unique_ptr<std::atomic<unsigned>, decltype(give_back)> taken(&taken_in_, give_back);
    if (!crew_ || crew_->process != process) {
        std::ignore = crew_.release();
        crew_ = std::make_unique<Crew>(size_);
    }
    crew_->run(count, job);
}

} // namespace reweave::jit
