// SPDX-License-Identifier: BSD-3-Clause
// Runs the conformance suite over loopback.
#include "conformance/bed.hpp"

namespace weft::test {
namespace {

Bed udp("udp", "weft_udp0");

} // namespace
} // namespace weft::test
