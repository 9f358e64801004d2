// A thread for slow requests, which takes them in order.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

namespace reweave::lsp {

/// Nothing waits for it, so that the server can end in the middle of a proof. A job therefore owns all that it uses.
class Worker {
  public:
    /// Called once: with true to do its work, or with false if a later job with the same key came before its turn.
    using Job = std::function<void(bool)>;

    void post(const std::string& key, Job job) {
        const std::scoped_lock guard(queue_->lock);
        std::erase_if(queue_->jobs, [&](const auto& waiting) {
            if (waiting.first == key)
                waiting.second(false);
            return waiting.first == key;
        });
        queue_->jobs.emplace_back(key, std::move(job));
        if (!queue_->is_running)
            std::thread([queue = queue_] {
                while (const Job next = queue->take())
                    next(true);
            }).detach();
        queue_->is_running = true;
    }

  private:
    struct Queue {
        std::mutex lock;
        std::deque<std::pair<std::string, Job>> jobs;
        bool is_running = false;

        Job take() {
            const std::scoped_lock guard(lock);
            is_running = !jobs.empty();
            if (!is_running)
                return nullptr;
            Job job = std::move(jobs.front().second);
            jobs.pop_front();
            return job;
        }
    };

    std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

} // namespace reweave::lsp
