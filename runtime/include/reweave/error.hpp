// The exceptions that Reweave throws.
#pragma once

#include <stdexcept>

namespace reweave {

/// The input is at fault. `what()` names the cause.
class Error : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

/// An operator was given inputs or attributes that its definition rules out.
class TypeError : public Error {
  public:
    using Error::Error;
};

/// The input is valid, but Reweave has no implementation for it. `what()` says "unsupported".
class Unsupported : public Error {
  public:
    using Error::Error;
};

/// A rule file has errors. `what()` holds all of them, with their source lines.
class CompileError : public Error {
  public:
    using Error::Error;
};

/// A bug in Reweave itself.
class InternalError : public Error {
  public:
    using Error::Error;
};

} // namespace reweave
