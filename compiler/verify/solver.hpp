// Z3, loaded when it is first needed and spoken to in SMT-LIB.
#pragma once

#include <map>
#include <memory>
#include <string>

namespace reweave::verify {

class Solver {
  public:
    Solver();
    Solver(const Solver&) = delete;
    Solver& operator=(const Solver&) = delete;
    ~Solver();

    /// What the script prints. Throws `Error` if Z3 cannot be loaded.
    const std::string& ask(const std::string& script);
    /// Starts a new context, so that what follows does not depend on what came before. One for each
    /// question would cost more than most questions do.
    void restart();

  private:
    struct Library;

    std::unique_ptr<Library> library_;
    /// Many element types lead to the same script.
    std::map<std::string, std::string> answers_;
};

} // namespace reweave::verify
