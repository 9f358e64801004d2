// The state of one run through a set of tables: the sizes, the memory and the schedules. It is kept
// for the next run, which redoes only what its sizes change.
#pragma once

#include "jit/context.hpp"
#include "jit/tables.hpp"

namespace reweave::jit {

/// The sizes are not what the code takes for granted. Other code may take them, or the input is invalid.
class Misfit : public Error {
  public:
    Misfit(const std::string& message, bool is_late) : Error(message), is_late(is_late) {}

    /// It came to light only through the data.
    bool is_late;
};

class Workspace {
  public:
    using Data = std::vector<ops::Datum>;
    /// Runs control number `index` on its operands.
    using ControlRunner = std::function<Data(std::size_t index, const Data& operands, const Call& call)>;

    Workspace(const Tables& tables, Context& context);

    /// No result shares memory with an input, a constant or another result. Throws `Misfit`.
    Data run(std::span<const ops::Datum> inputs, const Call& call, const ControlRunner& run_control);

  private:
    /// Memory that grows, and then loses its contents.
    class Buffer {
      public:
        std::byte* reserve(Int bytes);

      private:
        std::shared_ptr<std::byte> memory_;
        Int size_ = -1;
    };
    struct Timetable {
        std::vector<fusion::Load> loads;
        fusion::Schedule schedule;
        /// The run in which it was last brought up to date.
        std::uint64_t run = 0;
    };
    /// A kernel that is being run.
    struct Launch;

    void receive(const Arrival& arrival, const ops::Datum& datum);
    [[nodiscard]] bool has_shape(const Arrival& arrival, const Tensor& tensor) const;
    void start_phase(std::size_t phase);
    void find_memory(const Instruction& instruction, const Call& call);
    const fusion::Schedule& schedule_of(std::size_t scheduling);
    void run_kernel(const Instruction& instruction);
    void run_task(const Launch& launch, std::size_t task, std::size_t thread);
    void run_outside(const Instruction& instruction, const Call& call, const ControlRunner& run_control);
    [[nodiscard]] Tensor::Dims shape_of(const View& view) const;
    [[nodiscard]] ops::Datum lend(const View& view) const;
    Data take_outputs();
    void note(const Instruction& instruction, double milliseconds, Profile& profile) const;
    void release();

    const Tables& tables_;
    Context& context_;
    std::vector<Int> registers_;
    /// By home: its memory, what holds it if that is a tensor, and what if it is a result.
    std::vector<std::byte*> addresses_;
    Data data_;
    std::vector<std::shared_ptr<std::byte>> results_;
    /// By the home of a table: the parameters that it was filled for.
    std::unordered_map<TensorId, fusion::Dims> filled_;
    std::shared_ptr<std::byte> arena_;
    std::vector<Buffer> buffers_;
    /// Every thread's own memory, and what the stages of a chain hand on when they run apart.
    Buffer scratch_;
    std::array<Buffer, 2> between_;
    Int scratch_stride_ = 0;
    std::vector<Timetable> timetables_;
    /// By thread: the arguments of a function.
    std::vector<std::vector<void*>> pointers_;
    std::vector<std::vector<Int>> numbers_;
    /// The owner of every tensor that is only lent to an external.
    std::shared_ptr<const void> lender_ = std::make_shared<int>();
    std::uint64_t runs_ = 0;
};

} // namespace reweave::jit
