// SPDX-License-Identifier: BSD-3-Clause
// The job key of a network link, and the keys that come from it, one for each use.
#pragma once

#include "net/crypto/primitives.hpp"
#include "runtime/job_key.hpp"

#include <weft/result.hpp>

namespace weft::net {

struct DerivedKeys {
    explicit DerivedKeys(const JobKey &job_key);

    Secret handshake; ///< Noise's pre-shared key.
    Secret greetings;
    Secret resets;
    Secret datagrams;
};

/// The job key is the one that was given, or else that of the user's key file.
class NetworkKey {
public:
    /// A link opens without a key, so that its worker still serves local peers.
    explicit NetworkKey(const JobKey &given);

    /// Tries the file again if it has failed, since the user may have corrected it.
    const Result<DerivedKeys> &load();
    const Result<DerivedKeys> &last() const { return keys_; }

    std::string explain_mismatch() const;

private:
    Result<DerivedKeys> keys_;
    bool is_given_;
};

} // namespace weft::net
