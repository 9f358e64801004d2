// All of Reweave::runtime. Reweave::compiler adds <reweave/compiler.hpp>, and Reweave::jit adds
// <reweave/session.hpp>; they are included here for a program that links them.
#pragma once

#include <reweave/model.hpp>
#include <reweave/rules.hpp>

#ifdef REWEAVE_HAS_COMPILER
#include <reweave/compiler.hpp>
#endif
#ifdef REWEAVE_HAS_JIT
#include <reweave/session.hpp>
#endif
