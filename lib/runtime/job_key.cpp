// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/job_key.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>

#include <new>

namespace weft {

JobKey::Proof JobKey::prove(Bytes statement) const
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
              reinterpret_cast<const unsigned char *>(statement.data()), statement.size(), digest,
              nullptr)) {
        ERR_clear_error(); // The application may use OpenSSL too.
        throw std::bad_alloc();
    }
    Proof proof;
    std::memcpy(proof.data(), digest, proof.size());
    return proof;
}

bool JobKey::verify(Bytes statement, const Proof &proof) const
{
    return CRYPTO_memcmp(prove(statement).data(), proof.data(), proof.size()) == 0;
}

} // namespace weft
