// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/secret.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>

#include <new>

namespace weft {

Secret::~Secret() { OPENSSL_cleanse(data(), size()); }

Secret hmac(Bytes key, Bytes message)
{
    Secret digest;
    // OpenSSL takes a null key for a missing one, not for an empty one.
    const void *key_bytes = key.empty() ? static_cast<const void *>("") : key.data();
    if (!HMAC(EVP_sha256(), key_bytes, static_cast<int>(key.size()),
              reinterpret_cast<const unsigned char *>(message.data()), message.size(),
              reinterpret_cast<unsigned char *>(digest.data()), nullptr)) {
        ERR_clear_error(); // The application may use OpenSSL too.
        throw std::bad_alloc();
    }
    return digest;
}

} // namespace weft
