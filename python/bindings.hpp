// What the parts of `reweave._native` share.
#pragma once

#include "support/text.hpp"

#include <reweave/numerics.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cxxabi.h>
#include <unistd.h>

namespace reweave::python {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;

/// Once the interpreter is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack, which would
/// abort the process.
template <class Action> auto or_wait_for_exit(const Action& action) {
    try {
        return action();
    } catch (const abi::__forced_unwind&) {
        for (;;)
            ::pause();
    }
}

/// Holds the GIL, on any thread.
class Locked {
  public:
    Locked() = default;
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked() { PyGILState_Release(state_); }

  private:
    PyGILState_STATE state_ = or_wait_for_exit(PyGILState_Ensure);
};

/// Lets other Python threads run meanwhile.
class Unlocked {
  public:
    Unlocked() = default;
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { lock(); }

    /// Every so often, runs Python's signal handlers, and throws what they raise.
    void poll() {
        constexpr std::chrono::milliseconds period(50);
        if (const auto now = std::chrono::steady_clock::now(); now - polled_ > period) {
            polled_ = now;
            lock();
            const std::exception_ptr raised =
                PyErr_CheckSignals() != 0 ? std::make_exception_ptr(nb::python_error()) : nullptr;
            thread_ = PyEval_SaveThread();
            if (raised)
                std::rethrow_exception(raised);
        }
    }

  private:
    void lock() const {
        or_wait_for_exit([&] { PyEval_RestoreThread(thread_); });
    }

    std::chrono::steady_clock::time_point polled_ = std::chrono::steady_clock::now();
    PyThreadState* thread_ = PyEval_SaveThread();
};

inline std::string text_of(const nb::bytes& bytes) {
    return {bytes.c_str(), bytes.size()};
}

inline nb::str to_str(std::string_view text) {
    return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

inline Numerics numerics_of(const std::string& name) {
    if (const std::optional<Numerics> level = parse_numerics(name))
        return *level;
    fail("numerics is one of exact, rounding, fast and lossy, not ", quote(name));
}

void define_commands(nb::module_& module);
void define_functions(nb::module_& module);
void define_session(nb::module_& module);

} // namespace reweave::python
