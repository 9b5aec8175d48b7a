/* The checksum of HDFS's blocks and of TFRecords, by the CPU's own instruction where it has one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t gang_crc32c(const void *bytes, size_t size);
uint32_t gang_crc32c_portable(const void *bytes, size_t size);

/* In the masked form that TFRecord stores. */
static inline uint32_t gang_crc32c_masked(const void *bytes, size_t size)
{
    uint32_t crc = gang_crc32c(bytes, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}
