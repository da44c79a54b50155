// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/job_key.hpp"

#include <openssl/crypto.h>

#include <algorithm>
#include <string>

namespace weft {

struct JobKey::Text {
    explicit Text(std::string_view given) : letters(given) {}
    ~Text() { OPENSSL_cleanse(letters.data(), letters.size()); }

    std::string letters;
};

JobKey::JobKey(std::string_view secret)
    : text_(secret.empty() ? nullptr : std::make_shared<Text>(secret))
{
}

Bytes JobKey::bytes() const { return text_ ? std::as_bytes(std::span(text_->letters)) : Bytes(); }

Secret JobKey::derive(std::string_view label) const
{
    return hmac(bytes(), std::as_bytes(std::span(label)));
}

JobKey::Proof JobKey::prove(Bytes statement) const
{
    Proof proof;
    std::copy_n(hmac(bytes(), statement).begin(), proof.size(), proof.begin());
    return proof;
}

bool JobKey::verify(Bytes statement, const Proof &proof) const
{
    return CRYPTO_memcmp(prove(statement).data(), proof.data(), proof.size()) == 0;
}

} // namespace weft
