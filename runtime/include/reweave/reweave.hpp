// All of the public API. Calling what compiler.hpp declares needs Reweave::compiler, session.hpp Reweave::jit, and
// tools.hpp Reweave::tools; the rest is Reweave::runtime.
#pragma once

#include <reweave/compiler.hpp>
#include <reweave/model.hpp>
#include <reweave/rules.hpp>
#include <reweave/session.hpp>
#include <reweave/tools.hpp>
