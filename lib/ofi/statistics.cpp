// SPDX-License-Identifier: BSD-3-Clause
// FI_WEFT_STATS: one line, written at once, since the ranks of a job share a stream.
#include "ofi/address.hpp"
#include "ofi/endpoint.hpp"

#include <cstdio>

namespace weft::ofi {

void print_statistics(weft_endpoint *endpoint)
{
    weft_address address;
    weft_endpoint_address(endpoint, &address);
    std::string carried;
    weft_traffic traffic{};
    traffic.size = sizeof traffic;
    for (std::size_t at = 0; weft_endpoint_traffic(endpoint, at, &traffic) == WEFT_OK; ++at)
        carried += (at == 0 ? " " : "; ") + std::string(traffic.driver) +
                   " sent=" + std::to_string(traffic.sent) +
                   " received=" + std::to_string(traffic.received) +
                   " rma=" + std::to_string(traffic.rma) +
                   " atomics=" + std::to_string(traffic.atomics);
    std::fprintf(stderr, "weft: %s%s\n", to_text(address).c_str(),
                 carried.empty() ? " carried nothing" : carried.c_str());
}

} // namespace weft::ofi
