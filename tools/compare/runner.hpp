// Running a model on many samples, with whichever engine is done sooner.
#pragma once

#include "graph/model.hpp"
#include "io/tensor_io.hpp"

namespace reweave {
class Session;
}

namespace reweave::comparing {

/// In the newest operator forms, which are all that the engines know.
ir::Model runnable(ir::Model model);

/// Seeds the random nodes of two runnable models, so that both draw the same noise. They are paired by the names of
/// their results, and otherwise in order.
void share_noise(ir::Model& a, ir::Model& b);

/// The feeds that name inputs of `graph`, in their order.
std::vector<Tensor> own_feeds(const ir::Graph& graph, const io::Feeds& feeds);

class Runner {
  public:
    /// The model must be runnable. It is compiled if so many `runs` outweigh that, and the compiled engine takes it.
    /// One that computes in `f16` never is: only the reference engine rounds each node's result, as a device does.
    Runner(ir::Model model, std::size_t runs);
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    ~Runner();

    [[nodiscard]] const ir::Graph& graph() const { return model_.graph; }
    std::vector<Tensor> run(const io::Feeds& feeds);

  private:
    ir::Model model_;
    std::unique_ptr<Session> session_;
};

} // namespace reweave::comparing
