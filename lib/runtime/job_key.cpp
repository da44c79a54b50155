// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/job_key.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>

#include <new>

namespace weft {

std::array<std::byte, 32> JobKey::derive(std::string_view label) const
{
    std::array<std::byte, 32> digest;
    if (!HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
              reinterpret_cast<const unsigned char *>(label.data()), label.size(),
              reinterpret_cast<unsigned char *>(digest.data()), nullptr)) {
        ERR_clear_error(); // The application may use OpenSSL too.
        throw std::bad_alloc();
    }
    return digest;
}

JobKey::Proof JobKey::prove(Bytes statement) const
{
    Proof proof;
    std::memcpy(proof.data(),
                derive({reinterpret_cast<const char *>(statement.data()), statement.size()}).data(),
                proof.size());
    return proof;
}

bool JobKey::verify(Bytes statement, const Proof &proof) const
{
    return CRYPTO_memcmp(prove(statement).data(), proof.data(), proof.size()) == 0;
}

} // namespace weft
