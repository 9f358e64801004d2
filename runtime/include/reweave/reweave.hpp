// All of the public API. Calling what compiler.hpp declares needs Reweave::compiler, and what
// session.hpp declares needs Reweave::jit; the rest is Reweave::runtime.
#pragma once

#include <reweave/compiler.hpp>
#include <reweave/model.hpp>
#include <reweave/rules.hpp>
#include <reweave/session.hpp>
