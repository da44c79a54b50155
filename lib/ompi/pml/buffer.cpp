// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/pml/buffer.hpp"

#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <opal/datatype/opal_convertor.h>

#include <cstdlib>
#include <utility>

namespace weft::ompi {
namespace {

/// Runs Open MPI's datatype engine between a buffer and `packed`.
void convert(const Buffer &buffer, iovec packed, auto prepare, auto run)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    prepare(ompi_mpi_local_convertor, &buffer.type->super, buffer.count,
            const_cast<void *>(buffer.base), 0, &convertor);
    std::uint32_t pieces = 1;
    std::size_t length = packed.iov_len;
    run(&convertor, &packed, &pieces, &length);
    OBJ_DESTRUCT(&convertor);
}

void *pack(const Buffer &source, void *bytes)
{
    if (bytes)
        convert(source, {bytes, source.length()}, opal_convertor_copy_and_prepare_for_send,
                opal_convertor_pack);
    return bytes;
}

} // namespace

void *Staging::for_send(const Buffer &source)
{
    return pack(source, hold(std::malloc(source.length()), Use::send));
}

void *Staging::for_buffered_send(const Buffer &source)
{
    void *bytes = mca_pml_base_bsend_request_alloc_buf(source.length());
    // Failing makes progress, which may have freed the space of earlier messages.
    if (!bytes)
        bytes = mca_pml_base_bsend_request_alloc_buf(source.length());
    return pack(source, hold(bytes, Use::buffered_send));
}

void *Staging::for_receive(Buffer destination)
{
    if (!hold(std::malloc(destination.length()), Use::receive))
        return nullptr;
    destination_ = destination;
    OMPI_DATATYPE_RETAIN(destination_.type); // The program may free it meanwhile.
    return bytes_;
}

void *Staging::hold(void *bytes, Use use)
{
    use_ = bytes ? use : Use::none;
    return bytes_ = bytes;
}

void Staging::unpack_and_free(std::size_t received)
{
    if (use_ == Use::receive) {
        if (received != 0)
            convert(destination_, {bytes_, received}, opal_convertor_copy_and_prepare_for_recv,
                    opal_convertor_unpack);
        OMPI_DATATYPE_RELEASE(destination_.type);
    }
    if (std::exchange(use_, Use::none) == Use::buffered_send)
        mca_pml_base_bsend_request_free(bytes_);
    else
        std::free(bytes_);
}

} // namespace weft::ompi
