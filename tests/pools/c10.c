// A stand-in for PyTorch's libc10.so: the two functions that its allocator tells of each block, under their C++ names.
#include <stddef.h>

long c10_reports;

void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(void *address, long size, size_t used, size_t reserved, short device) { c10_reports++; }
void _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(long size, size_t used, size_t reserved, short device) {}
// A version that has changed a parameter's type has another name.
void _ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE(void *address, long size, long used, long reserved, short device) {}
