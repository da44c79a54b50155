// SPDX-License-Identifier: BSD-3-Clause
#include "net/crypto/network_key.hpp"

#include "runtime/key_file.hpp"
#include "runtime/text.hpp"

namespace weft::net {
namespace {

Result<DerivedKeys> from_key_file()
{
    const Result<JobKey> key = load_key_file();
    return key ? Result<DerivedKeys>(DerivedKeys(*key)) : key.error();
}

} // namespace

DerivedKeys::DerivedKeys(const JobKey &job_key)
    : handshake(job_key.derive("weft 3 handshake")), greetings(job_key.derive("weft 3 greetings")),
      resets(job_key.derive("weft 3 resets")), datagrams(job_key.derive("weft 3 datagrams"))
{
}

NetworkKey::NetworkKey(const JobKey &given)
    : keys_(given.is_set() ? DerivedKeys(given) : from_key_file()), is_given_(given.is_set())
{
}

const Result<DerivedKeys> &NetworkKey::load() { return keys_ ? keys_ : keys_ = from_key_file(); }

std::string NetworkKey::explain_mismatch() const
{
    if (is_given_)
        return "its job key differs; give both sides the same WEFT_JOB_KEY";
    const Result<std::string> path = key_file_path();
    return fmt::format("its job key differs; copy {} from one host to all others, or give both "
                       "sides the same WEFT_JOB_KEY",
                       path ? quote(*path, 400) : "the job key file");
}

} // namespace weft::net
