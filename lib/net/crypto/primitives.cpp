// SPDX-License-Identifier: BSD-3-Clause
#include "net/crypto/primitives.hpp"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>

namespace weft::net {
namespace {

const unsigned char *raw(Bytes bytes)
{
    return reinterpret_cast<const unsigned char *>(bytes.data());
}
unsigned char *raw(std::byte *bytes) { return reinterpret_cast<unsigned char *>(bytes); }

/// With arguments that are right, OpenSSL fails only for lack of memory.
void require(bool succeeded)
{
    if (succeeded) [[likely]]
        return;
    ERR_clear_error(); // The application may use OpenSSL too.
    throw std::bad_alloc();
}

} // namespace

Key sha256(Bytes first, Bytes second)
{
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX *)> context(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
    Key digest;
    require(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1 &&
            EVP_DigestUpdate(context.get(), first.data(), first.size()) == 1 &&
            EVP_DigestUpdate(context.get(), second.data(), second.size()) == 1 &&
            EVP_DigestFinal_ex(context.get(), raw(digest.data()), nullptr) == 1);
    return digest;
}

wire::Tag mac(const Key &key, Bytes message)
{
    return wire::load_once<wire::Tag>(hmac(key, message).data());
}

bool are_equal(const wire::Tag &one, const wire::Tag &other)
{
    return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

KeyPair::KeyPair(const Secret &private_key)
    : pair_(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, raw(Bytes(private_key)),
                                         sizeof(Key)),
            EVP_PKEY_free)
{
    require(bool(pair_));
}

Key KeyPair::public_key() const
{
    Key key;
    std::size_t length = key.size();
    require(EVP_PKEY_get_raw_public_key(pair_.get(), raw(key.data()), &length) == 1);
    return key;
}

std::optional<Secret> KeyPair::agree(const Key &peers_public_key) const
{
    const decltype(pair_) peer(
        EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, raw(peers_public_key), sizeof(Key)),
        EVP_PKEY_free);
    const std::unique_ptr<EVP_PKEY_CTX, void (*)(EVP_PKEY_CTX *)> context(
        EVP_PKEY_CTX_new(pair_.get(), nullptr), EVP_PKEY_CTX_free);
    require(peer && context && EVP_PKEY_derive_init(context.get()) == 1 &&
            EVP_PKEY_derive_set_peer_ex(context.get(), peer.get(), 0) == 1);
    Secret shared;
    if (std::size_t length = shared.size();
        EVP_PKEY_derive(context.get(), raw(shared.data()), &length) == 1)
        return shared;
    ERR_clear_error();
    return std::nullopt;
}

void Cipher::Free::operator()(EVP_CIPHER_CTX *context) const { EVP_CIPHER_CTX_free(context); }

void Cipher::set_key(const Key &key)
{
    if (context_)
        return require(EVP_EncryptInit_ex2(context_.get(), nullptr, raw(key), nullptr, nullptr) ==
                       1);
    decltype(context_) made(EVP_CIPHER_CTX_new());
    require(made &&
            EVP_EncryptInit_ex2(made.get(), EVP_aes_256_gcm(), raw(key), nullptr, nullptr) == 1);
    context_ = std::move(made);
}

Secret Cipher::next_key()
{
    Secret key;
    begin_sealing(UINT64_MAX, {});
    update(key, key.data());
    end_sealing();
    return key;
}

void Cipher::begin(std::uint64_t nonce, Bytes associated, bool seals)
{
    const auto iv = wire::pack(std::uint32_t{0}, std::uint64_t{htobe64(nonce)});
    require(EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, raw(iv), seals, nullptr) == 1);
    update(associated, nullptr);
}

void Cipher::update(Bytes in, std::byte *out)
{
    int written = 0;
    require(in.empty() || EVP_CipherUpdate(context_.get(), raw(out), &written, raw(in),
                                           static_cast<int>(in.size())) == 1);
}

wire::Tag Cipher::end_sealing()
{
    wire::Tag tag;
    int written = 0;
    OSSL_PARAM wanted[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag.data(), tag.size()),
        OSSL_PARAM_END};
    require(EVP_CipherFinal_ex(context_.get(), raw(tag.data()), &written) == 1 &&
            EVP_CIPHER_CTX_get_params(context_.get(), wanted) == 1);
    return tag;
}

bool Cipher::end_opening(wire::Tag tag)
{
    int written = 0;
    const OSSL_PARAM given[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag.data(), tag.size()),
        OSSL_PARAM_END};
    require(EVP_CIPHER_CTX_set_params(context_.get(), given) == 1);
    return EVP_CipherFinal_ex(context_.get(), raw(tag.data()), &written) == 1;
}

} // namespace weft::net
