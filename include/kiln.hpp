/* kiln for C++17: owning handles, a typed launch, and kernel names built from types and values.
 *
 * Every call does what its namesake in kiln.h does and returns its status, so the header is the same with and without
 * exceptions. kiln::check turns a status into an exception for those who want one. */
#ifndef KILN_HPP
#define KILN_HPP

#include <kiln.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln {}

#endif
