// SPDX-License-Identifier: BSD-3-Clause
// AES-256-GCM, X25519 and SHA-256, from OpenSSL. Each throws std::bad_alloc if OpenSSL fails.
#pragma once

#include "runtime/secret.hpp"
#include "wire/packet.hpp"

#include <openssl/types.h>

#include <functional>
#include <memory>

namespace weft::net {

/// A key, a public key or a hash.
using Key = std::array<std::byte, 32>;
using Random = std::function<std::uint64_t()>;

template <typename Array>
Array draw(const Random &random)
{
    Array drawn;
    for (std::size_t at = 0; at < drawn.size(); at += sizeof(std::uint64_t))
        wire::Writer(&drawn[at]).put(random());
    return drawn;
}

Key sha256(Bytes first, Bytes second);
/// The first half of the HMAC.
wire::Tag mac(const Key &key, Bytes message);
/// It takes the same time wherever they differ.
bool are_equal(const wire::Tag &one, const wire::Tag &other);

/// An X25519 key pair.
class KeyPair {
public:
    explicit KeyPair(const Secret &private_key);

    Key public_key() const;
    /// Empty if the peer's key is one of those that give a known result.
    std::optional<Secret> agree(const Key &peers_public_key) const;

private:
    std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY *)> pair_;
};

/// The cipher functions of the Noise specification for "AESGCM". A message is one begin call, any
/// number of update() calls, and one end call.
class Cipher {
public:
    /// Only the first call takes memory.
    void set_key(const Key &key);
    /// Noise's REKEY of the key that is set.
    Secret next_key();

    void begin_sealing(std::uint64_t nonce, Bytes associated) { begin(nonce, associated, true); }
    void begin_opening(std::uint64_t nonce, Bytes associated) { begin(nonce, associated, false); }
    /// Writes as many bytes as it reads. `out` may be where `in` is.
    void update(Bytes in, std::byte *out);
    wire::Tag end_sealing();
    /// Unless it is true, nothing that update() has written can be trusted.
    [[nodiscard]] bool end_opening(wire::Tag tag);

private:
    struct Free {
        void operator()(EVP_CIPHER_CTX *context) const;
    };

    void begin(std::uint64_t nonce, Bytes associated, bool seals);

    std::unique_ptr<EVP_CIPHER_CTX, Free> context_;
};

} // namespace weft::net
